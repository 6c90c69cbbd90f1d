"""Hydra's configuration groups, shipped as `plantbench.conf`."""

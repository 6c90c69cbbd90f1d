"""The arithmetic of each task's metrics. `plantbench.scoring` applies it to folds."""

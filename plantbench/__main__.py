"""`python -m plantbench`."""

from plantbench.cli import main

main()

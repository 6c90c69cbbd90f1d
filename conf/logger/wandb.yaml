name: wandb
project: plantbench

# @package _global_
# A linear layer on features that are computed once for all folds.
defaults:
  - override /model: frozen
  - override /optim: adamw_cosine

name: species_frozen
task: species
default_epochs: 60
default_steps: 300
data: {size: 168, batch_size: 256}

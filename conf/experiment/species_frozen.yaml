# @package _global_
# A linear layer on features that are computed once for all folds.
defaults:
  - override /data: species
  - override /model: frozen
  - override /loss: cross_entropy
  - override /optim: adamw_cosine
  - override /augment: none

name: species_frozen
default_epochs: 60
default_steps: 300
data: {size: 168, batch_size: 256}

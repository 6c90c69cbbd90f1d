# @package _global_
# The settings of Madsen et al. (2020). docs/papers.md lists every difference.
defaults:
  - override /model: resnet50
  - override /optim: oppd_rmsprop
  - override /augment: crop_flip

name: oppd_species
task: species
default_steps: 30000
data: {size: 224, batch_size: 32}

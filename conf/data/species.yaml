# @package _global_
# Species classification, on any data.
defaults:
  - override /model: timm_reduced
  - override /loss: smoothed
  - override /optim: species
  - override /augment: zooms

name: species
task: species
default_epochs: 15
default_steps: 150
data: {size: 160, batch_size: 64}

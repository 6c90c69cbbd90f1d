# @package _global_
defaults:
  - override /model: timm_reduced
  - override /optim: adamw_cosine
  - override /augment: zooms

name: species
task: species
default_epochs: 15
default_steps: 300
data: {size: 160, batch_size: 32}
loss: {smoothing: 0.1}
optim: {lr: 4e-4}

# @package _global_
defaults:
  - override /model: timm
  - override /optim: adamw_cosine
  - override /augment: plants

name: species
task: species
default_epochs: 15
default_steps: 300
data: {size: 128, batch_size: 32}
loss: {smoothing: 0.1}
optim: {lr: 4e-4}

# @package _global_
defaults:
  - override /model: timm
  - override /optim: adamw_cosine
  - override /augment: plants

name: stages
task: stages
default_epochs: 8
default_steps: 500
decoder: path
data: {size: null, batch_size: 32, depth_as: height}
optim: {lr: 5e-4}
loss: {name: cumulative}

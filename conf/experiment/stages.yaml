# @package _global_
defaults:
  - override /model: timm
  - override /optim: adamw_cosine
  - override /augment: pots

name: stages
task: stages
default_epochs: 5
default_steps: 600
decoder: path
data: {size: 64, batch_size: 16, depth_as: height}
optim: {lr: 5e-4}
loss: {name: cumulative}

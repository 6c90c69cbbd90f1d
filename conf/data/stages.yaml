# @package _global_
# Growth stages, on any time-lapse.
defaults:
  - override /model: timm
  - override /loss: cumulative
  - override /optim: stages
  - override /augment: plants

name: stages
task: stages
default_epochs: 8
default_steps: 500
decoder: path
data: {size: null, batch_size: 32, depth_as: height}

# @package _global_
# Growth stages, on any time-lapse.
defaults:
  - override /model: before_and_after
  - override /loss: cumulative
  - override /optim: stages
  - override /augment: plants

name: stages
task: stages
default_epochs: 8
default_steps: 500
decoder: path
data: {size: null, batch_size: "${windows_in_batch:${data.window}}", depth_as: height}

# @package _global_
# The settings of Madsen et al. (2020). docs/papers.md lists every difference.
defaults:
  - override /model: faster_rcnn
  - override /optim: oppd_sgd
  - override /augment: flip

name: oppd_detection
task: detection
default_steps: 400000
data: {sides: [600, 1024], batch_size: 1}

# @package _global_
defaults:
  - override /model: dense
  - override /optim: adamw_cosine
  - override /augment: scenes

name: detection
task: detection
default_epochs: 10
default_steps: 1500
data: {size: 128, batch_size: 8, plant_px: 13}
optim: {lr: 2e-3, backbone_lr_share: 0.35, hold: 0.7}

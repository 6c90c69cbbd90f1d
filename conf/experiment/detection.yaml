# @package _global_
# A one-stage detector, trained on crops.
defaults:
  - override /data: detection
  - override /model: dense
  - override /optim: detection
  - override /augment: scenes

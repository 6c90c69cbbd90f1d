# @package _global_
# A small pretrained ConvNeXt on colour and height, with an ordinal loss.
defaults:
  - override /data: stages
  - override /model: timm
  - override /loss: cumulative
  - override /optim: stages
  - override /augment: plants

# @package _global_
# A small pretrained ConvNeXt on colour and height, a model over each pot's frames, and an ordinal loss.
defaults:
  - override /data: stages
  - override /model: before_and_after
  - override /loss: cumulative
  - override /optim: stages
  - override /augment: plants

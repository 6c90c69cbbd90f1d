# @package _global_
# A small pretrained ConvNeXt, fine-tuned with Muon.
defaults:
  - override /data: species
  - override /model: timm_reduced
  - override /loss: smoothed
  - override /optim: species
  - override /augment: zooms

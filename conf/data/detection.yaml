# @package _global_
# Plant detection, on any data.
defaults:
  - override /model: dense
  - override /optim: detection
  - override /augment: scenes

name: detection
task: detection
default_epochs: 10
default_steps: 1500
data: {size: 128, batch_size: 32, plant_px: 13, enlarge: 2, paste: "${paste_fraction:${data.classes}}"}

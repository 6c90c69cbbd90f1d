# @package _global_
defaults:
  - override /model: timm_reduced
  - override /optim: muon_cosine
  - override /augment: zooms

name: species
task: species
default_epochs: 15
default_steps: 150
data: {size: 160, batch_size: 64}
loss: {smoothing: 0.1}
optim: {lr: 8e-4}

# @package _global_
# The settings of the RGB-D seedling paper (2025). docs/papers.md lists every difference.
defaults:
  - override /model: garbouge
  - override /optim: rgbd_adam
  - override /augment: turns
  - override /cv: repeated_holdout

name: rgbd_stages
task: stages
default_epochs: 1000  # a ceiling: optim.early_stop ends training
decoder: paper
data: {size: 64, batch_size: "${paper_batch:${data.train_species}}", depth_as: raw, skip_dark: false}

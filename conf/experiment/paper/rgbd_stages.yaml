# @package _global_
# The RGB-D seedling paper (2025). docs/papers.md lists every difference.
defaults:
  - override /model: garbouge
  - override /augment: turns
  - override /cv: holdout

name: rgbd_stages
task: stages
default_epochs: 1000  # a ceiling: optim.early_stop ends training
decoder: paper
data: {size: 64, batch_size: "${paper_batch:${data.train_species}}", depth_as: raw}
optim: {lr: "${paper_rate:${data.train_species}}"}
cv: {repeats: 10}

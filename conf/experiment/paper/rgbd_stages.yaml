# @package _global_
# The RGB-D seedling paper (2025).
defaults:
  - override /data: rgbd_stages

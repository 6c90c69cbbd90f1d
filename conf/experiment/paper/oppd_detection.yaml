# @package _global_
# Madsen et al. (2020), who train on all nine other folds.
defaults:
  - override /data: oppd_detection

cv: {val_fraction: 0}

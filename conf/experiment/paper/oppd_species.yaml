# @package _global_
# Madsen et al. (2020), who train on all nine other folds.
defaults:
  - override /data: oppd_species

cv: {val_fraction: 0}

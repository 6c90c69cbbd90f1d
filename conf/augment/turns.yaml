# Quarter turns and both flips.
transforms:
  - _target_: albumentations.D4

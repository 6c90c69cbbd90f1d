transforms:
  - _target_: albumentations.HorizontalFlip

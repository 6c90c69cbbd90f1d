# Crops are already placed and zoomed at random.
transforms:
  - _target_: albumentations.D4
  - {_target_: albumentations.RandomBrightnessContrast, brightness_limit: 0.1, contrast_limit: 0.2, p: 0.5}

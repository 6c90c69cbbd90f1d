# Seen from above, a plant has no right way up.
transforms:
  - _target_: albumentations.D4
  - {_target_: albumentations.Affine, scale: [0.9, 1.2], keep_ratio: true, rotate: [-45, 45], translate_percent: [-0.05, 0.05], border_mode: 4, mask_interpolation: 1, p: 0.5}
  - {_target_: albumentations.RandomBrightnessContrast, brightness_limit: 0.1, contrast_limit: 0.2, p: 0.5}

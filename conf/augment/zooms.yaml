# As `plants`, but mostly closer up.
transforms:
  - _target_: albumentations.D4
  - {_target_: albumentations.Affine, scale: [1.0, 1.45], keep_ratio: true, rotate: [-45, 45], translate_percent: [-0.08, 0.08], border_mode: 4, mask_interpolation: 1, p: 0.85}
  - {_target_: albumentations.RandomBrightnessContrast, brightness_limit: 0.1, contrast_limit: 0.2, p: 0.5}

# The camera is fixed, so a seedling's size is evidence of its stage: no zoom.
transforms:
  - _target_: albumentations.D4
  - {_target_: albumentations.Affine, rotate: [-45, 45], translate_percent: [-0.08, 0.08], border_mode: 1, mask_interpolation: 1, p: 0.8}
  - {_target_: albumentations.RandomBrightnessContrast, brightness_limit: 0.1, contrast_limit: 0.2, p: 0.5}

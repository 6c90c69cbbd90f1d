transforms:
  - {_target_: albumentations.RandomResizedCrop, size: ["${data.size}", "${data.size}"], scale: [0.1, 1.0]}
  - _target_: albumentations.HorizontalFlip

name: species
task: species
out: species/stopped
seed: 0
minutes: null
default_epochs: 15
default_steps: 150
objective: null
test: true
decoder: path
threads: 1
checkpoint_minutes: 5.0
data:
  format: null
  stages:
  - soil
  - cotyledons_appear
  - cotyledons_open
  - first_leaf
  labels: null
  pots: null
  columns: {}
  time_format: null
  pair_seconds: 60.0
  depth: true
  group: null
  classes: one
  skip_faulty: false
  root: trays
  published: null
  train_species: null
  size: 16
  batch_size: 4
  workers: null
  sides: null
  plant_px: 18.0
  depth_as: height
cv:
  scheme: holdout
  folds: 10
  repeats: 1
  by: null
  file: null
  val_fraction: 0.1111
  test_fraction: 0.3
  seed: 0
  only: null
cache:
  dir: null
  max_gb: 100.0
optim:
  name: muon
  lr: 0.01
  backbone_lr_share: 1.0
  weight_decay: 0.05
  momentum: 0.9
  eps: 1.0e-08
  clip: 5.0
  schedule: cosine
  patience: 10
  factor: 0.5
  every_epochs: 2
  warmup_steps: 3
  hold: 0.5
  total_steps: null
  early_stop: null
  keep: last
loss:
  name: cross_entropy
  smoothing: 0.1
logger:
  name: csv
  project: null
  entity: null
  mode: null
  tags: []
model:
  _target_: tests.own_models.Tiny
  width: 6
augment:
  transforms:
  - _target_: albumentations.D4
  - _target_: albumentations.Affine
    scale:
    - 1.0
    - 1.45
    keep_ratio: true
    rotate:
    - -45
    - 45
    translate_percent:
    - -0.08
    - 0.08
    border_mode: 4
    mask_interpolation: 1
    p: 0.85
  - _target_: albumentations.RandomBrightnessContrast
    brightness_limit: 0.1
    contrast_limit: 0.2
    p: 0.5
trainer:
  accelerator: auto
  devices: 1
  num_nodes: 1
  precision: 32
  max_epochs: null
  max_steps: 30
  check_val_every_n_epoch: null
  val_check_interval: null
  limit_train_batches: null
  limit_val_batches: null
  enable_progress_bar: true

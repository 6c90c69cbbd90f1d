# The learning rate halves after ten validations in a row without improvement. The best weights are kept.
name: adam
lr: 1e-3
schedule: plateau
patience: 10
factor: 0.5
early_stop: 30
keep: best

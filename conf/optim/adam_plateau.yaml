# The rate halves on the tenth validation in a row without gain. The best weights are kept.
name: adam
lr: 1e-3
schedule: plateau
patience: 10
factor: 0.5
early_stop: 30
keep: best

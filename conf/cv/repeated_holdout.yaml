# The RGB-D paper's ten trainings on one split.
scheme: holdout
val_fraction: 0.1111
repeats: 10

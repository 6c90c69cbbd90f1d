scheme: holdout
val_fraction: 0.1111  # of the 90% left, for 80/10/10

name: cross_entropy
smoothing: 0.1

# TF-Slim's defaults, which the OPPD paper cites for its classifier.
name: rmsprop_tf
lr: 0.01
momentum: 0.9
eps: 1.0
weight_decay: 4e-5
schedule: step
factor: 0.94
every_epochs: 2
keep: last

# TensorFlow's sample Faster R-CNN configuration, which the OPPD paper cites for its detector.
name: sgd
lr: 3e-4
momentum: 0.9
clip: 10
schedule: constant
keep: last

# @package _global_
# For stages: an LSTM over consecutive frames.
model:
  _target_: plantbench.models.sequences.CnnLstm
  name: convnext_atto.d2_in1k
  pretrained: true
  freeze_stride: 0
  freeze_depthwise: true
  bidirectional: false
data: {window: 8}

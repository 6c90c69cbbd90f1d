# @package _global_
# For stages: each frame is judged with what came before it and after it in its pot.
model:
  _target_: plantbench.models.sequences.BeforeAndAfter
  name: convnext_atto.d2_in1k
  pretrained: true
  freeze_stride: 0
  freeze_depthwise: true
data: {window: 16, spread: true, overgrown: 0.2}

_target_: plantbench.models.dense.DenseDetector
name: convnext_atto.d2_in1k
pretrained: true
width: 64
freeze_stride: 0
freeze_depthwise: true

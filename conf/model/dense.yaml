_target_: plantbench.models.dense.DenseDetector
name: convnext_atto.d2_in1k
pretrained: true
width: 64
max_stride: 16  # larger plants are found on the pyramid's further levels
min_score: 0.03
class_scores: true
vote: true
freeze_stride: 0
freeze_depthwise: true

_target_: plantbench.models.classifiers.TimmClassifier
name: convnext_atto.d2_in1k
pretrained: true
freeze_stride: 0
freeze_depthwise: true

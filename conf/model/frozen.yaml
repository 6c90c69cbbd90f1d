_target_: plantbench.models.classifiers.FrozenBackbone
name: vit_small_patch14_dinov2.lvd142m
pretrained: true

_target_: plantbench.models.faster_rcnn.FasterRCNN
name: null  # ResNet50 with COCO weights; or a timm backbone with its ImageNet weights
pretrained: true

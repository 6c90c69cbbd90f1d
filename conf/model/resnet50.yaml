defaults: [timm, _self_]
name: resnet50.tv_in1k
freeze_depthwise: false

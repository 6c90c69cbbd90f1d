# Every layer is trained.
defaults: [timm, _self_]
freeze_depthwise: false

# For augment=zooms. A zoomed image holds less detail, so a smaller one will do, for two thirds of the work.
defaults: [timm, _self_]
train_scale: 0.8

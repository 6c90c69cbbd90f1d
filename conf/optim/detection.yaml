defaults: [muon_cosine, _self_]
lr: 5e-3
backbone_lr_share: 0.3
hold: 0.3

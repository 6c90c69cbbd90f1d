defaults: [muon_cosine, _self_]
lr: 2e-3
backbone_lr_share: 0.35
hold: 0.3

defaults: [adamw_cosine, _self_]
lr: 5e-4

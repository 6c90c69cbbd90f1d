defaults: [muon_cosine, _self_]
lr: 8e-4

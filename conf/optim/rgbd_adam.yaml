# The RGB-D paper's learning rate, which is higher for one species than for all.
defaults: [adam_plateau, _self_]
lr: ${paper_rate:${data.train_species}}

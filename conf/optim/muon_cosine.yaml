# As `adamw_cosine`, with Muon for the weight matrices. Its steps cost more, so it suits larger batches.
defaults: [adamw_cosine, _self_]
name: muon
warmup_steps: 15

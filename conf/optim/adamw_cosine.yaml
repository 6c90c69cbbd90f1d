# Warm up, hold for the first half, then fall to 0 along a cosine. The last weights are kept.
name: adamw
lr: 1e-3
weight_decay: 0.05
clip: 5
schedule: cosine
warmup_steps: 30
hold: 0.5
keep: last

# Validate and keep an exponential moving average of the weights. It spans about 1 / (1 - decay) steps.
ema:
  _target_: lightning.pytorch.callbacks.EMAWeightAveraging
  decay: 0.98

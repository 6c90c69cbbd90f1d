# Keep a Lightning checkpoint of the best validation, in each fold's `checkpoints` folder.
checkpoint:
  _target_: lightning.pytorch.callbacks.ModelCheckpoint
  monitor: val/${task_monitor:${task}}
  mode: ${task_monitor_mode:${task}}

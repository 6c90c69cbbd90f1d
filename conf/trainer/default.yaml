# Lightning's own arguments. Any other goes in with a plus: +trainer.benchmark=true
accelerator: auto
devices: 1
num_nodes: 1
precision: auto
max_epochs: null
max_steps: null
check_val_every_n_epoch: null  # every epoch if validation steers training, else about five times
val_check_interval: null
limit_train_batches: null
limit_val_batches: null
accumulate_grad_batches: 1
log_every_n_steps: 10
enable_progress_bar: true

# One Slurm job for each job of the sweep. Pre-empted and timed-out jobs save, are requeued, and resume.
defaults: [submitit_slurm]
timeout_min: 240
cpus_per_task: 8
nodes: ${trainer.num_nodes}
max_num_timeout: 100
signal_delay_s: 120

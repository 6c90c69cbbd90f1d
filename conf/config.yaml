# docs/settings.md describes every key. Types and the remaining defaults are in plantbench/experiment/settings.py.
# An option of a group is complete in itself: choosing another leaves nothing of the first behind.
defaults:
  - plantbench_defaults
  - _self_
  - model: null
  - loss: cross_entropy
  - optim: adam_plateau
  - augment: none
  - cv: kfold
  - callbacks: null
  - logger: csv
  - trainer: default
  - data: null  # It brings the task, and may choose for the groups above.
  - experiment: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

hydra:
  output_subdir: null
  run:
    dir: .
  sweep:
    dir: ${oc.env:PLANTBENCH_SWEEP,runs/.sweeps}
  job:
    name: plantbench
    chdir: false
  help:
    app_name: plantbench run
    header: |
      plantbench run experiment=NAME data.root=PATH [out=DIR] [overrides] [-m]
      plantbench run data=NAME model=NAME optim=NAME cv=NAME data.root=PATH ...

      Train and score every fold. The same command again resumes where it stopped.

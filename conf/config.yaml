# docs/settings.md describes every key. Types and the remaining defaults are in plantbench/experiment/settings.py.
defaults:
  - schema
  - _self_
  - data: default
  - model: null
  - optim: adam_plateau
  - augment: none
  - cv: kfold
  - trainer: default
  - logger: csv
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

      Train and score every fold. The same command again goes on where it stopped.

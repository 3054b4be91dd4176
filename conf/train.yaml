defaults:
  - _self_
  - dataset: demo
  - model: hetgtan
  - loader: full
  - trainer: auto
  - optimizer: adam
  - scheduler: none
  - callbacks: none
  - logger: csv
  # A model's published or tuned settings for one data set. The command line beats them.
  - optional tuned: ${dataset}/${model}
  - aggregator: null
  - depth: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

seed: 0
runs: 1 # with seeds seed, seed + 1, ...
workers: 1 # seeds, or jobs of a sweep, trained at once on the CPU, each then on one thread
resume: false # go on with the run in hydra.run.dir. A sweep always does
metric: null # the validation score that chooses the epoch, or loss; unset, macro_f1 or rmse
patience: 100 # epochs without a better validation score before training stops
check_memory: true # refuse a run on the whole graph that will not fit
report: auto # report.html: true, false, quick (no slow parts), or auto (not in a sweep)

dataset:
  label_fraction: 1 # of the training nodes
  relations: null # the names of those to keep, each with its reverse; null keeps all

# With -m: see docs/studies.md.
study:
  root: outputs/studies # holds a folder for each experiment, and runs/, which they share
  time_limit: null # in minutes: a cell that would take longer is not run

# Unset, the model's own.
aggregator:
  name: null
depth:
  layers: null

hydra:
  output_subdir: null
  job:
    name: train
  run:
    dir: outputs/${now:%Y%m%d-%H%M%S-%f}_${model.name}_${dataset.name}
  sweep:
    dir: "" # unset, the same command always has the same folder
    subdir: ${hydra.job.num}_${model.name}_${dataset.name}
  help:
    template: |
      usage: hetlab train [-m] [KEY=VALUE ...]

        hetlab train model=hetgtcn aggregator=mean depth=10 dataset=acm runs=30
        hetlab train -m model=hetgtan,hetgat depth=2,5 dataset=acm,imdb
        hetlab train -m experiment=ablation runs=10 workers=2

      Groups (group=option):

      $APP_CONFIG_GROUPS
      Settings (key=value):

      $CONFIG

# @package _global_
# Not measured: the settings of mutag, with fewer bases so that the weights fit in memory.
patience: 30
model:
  layers: 2
  hidden: 16
  bases: 8
  dropout: 0
  lr: 0.01
  weight_decay: 5e-4

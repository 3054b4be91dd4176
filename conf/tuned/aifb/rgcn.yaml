# @package _global_
# Chosen on validation.
patience: 30
model:
  layers: 2
  hidden: 16
  bases: null
  dropout: 0
  lr: 0.01
  weight_decay: 0

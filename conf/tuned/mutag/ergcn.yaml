# @package _global_
# Chosen on validation.
patience: 30
model:
  layers: 2
  hidden: 16
  dropout: 0
  lr: 0.01
  weight_decay: 5e-3

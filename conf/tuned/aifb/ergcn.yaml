# @package _global_
# Chosen on validation.
patience: 30
model:
  layers: 2
  hidden: 32
  dropout: 0.3
  lr: 0.01
  weight_decay: 5e-4

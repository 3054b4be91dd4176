# @package _global_
# Chosen on validation.
patience: 30
model:
  layers: 4
  lambda1: 9
  lambda2: 900
  hidden: null
  width: 16
  feature_dropout: 0
  dropout: 0
  lr: 0.03
  weight_decay: 0

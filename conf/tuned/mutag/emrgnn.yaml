# @package _global_
# Chosen on validation.
patience: 30
model:
  layers: 2
  lambda1: 100
  lambda2: 3000
  standardise: false
  hidden: null
  width: 8
  feature_dropout: 0
  dropout: 0
  degrees: true
  lr: 0.02
  weight_decay: 5e-4

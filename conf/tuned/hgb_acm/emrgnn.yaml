# @package _global_
# Chosen on the validation nodes of dataset.split=emr.
patience: 25
model:
  layers: 8
  lambda1: 19
  lambda2: 19
  feature_dropout: 0.1
  dropout: 0.1
  lr: 0.01
  weight_decay: 5e-4

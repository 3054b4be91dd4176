# @package _global_
# Appendix C of the tree-network paper.
model:
  layers: 5
  hidden: 64
  feature_dropout: 0.8
  projection_dropout: 0.8
  dropout: 0.6
  degrees: false
  lr: 0.005
  weight_decay: 1e-5
  class_balance: 0

# @package _global_
# Appendix C of the tree-network paper.
model:
  layers: 2
  hidden: 64
  bases: 5
  feature_dropout: 0
  dropout: 0
  degrees: false
  lr: 0.005
  weight_decay: 1e-5
  class_balance: 0

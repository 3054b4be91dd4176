# @package _global_
# GCN's settings in Appendix C of the tree-network paper.
model:
  layers: 2
  hidden: 64
  feature_dropout: 0
  dropout: 0.5
  lr: 0.005
  weight_decay: 5e-5

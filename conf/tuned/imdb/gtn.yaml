# @package _global_
# Appendix C of the tree-network paper.
model:
  layers: 3
  channels: 2
  hidden: 32
  dropout: 0
  selection_lr: null
  shared_input: true
  lr: 0.005
  weight_decay: 0.001

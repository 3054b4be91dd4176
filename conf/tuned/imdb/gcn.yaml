# @package _global_
# Appendix C of the tree-network paper.
model:
  layers: 2
  hidden: 64
  dropout: 0.5
  lr: 0.005
  weight_decay: 5e-5

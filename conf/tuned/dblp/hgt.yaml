# @package _global_
# Appendix C of the tree-network paper, with less than its patience of 100.
patience: 30
model:
  layers: 3
  hidden: 64
  heads: 4
  dropout: 0.2
  lr: 0.005
  weight_decay: 5e-5

# @package _global_
# Appendix C of the tree-network paper.
patience: 100
trainer:
  max_epochs: 10000
model:
  metapaths:
    - [movie, director, movie]
    - [movie, actor, movie]
  walks: null
  hidden: 64
  dropout: 0.5
  self_weight: 3
  alpha: 0.001
  gamma: 0.1
  lr: 0.0005
  weight_decay: 0.0001

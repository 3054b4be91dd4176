# @package _global_
# Appendix C of the tree-network paper.
# Its 10,000 epochs at lr 0.0005 are taken as 500 steps that are 20 times as long.
patience: 100
model:
  metapaths:
    - [author, paper, author]
    - [author, paper, venue, paper, author]
    - [author, paper, term, paper, author]
  walks: null
  hidden: 64
  dropout: 0.5
  self_weight: 3
  alpha: 0.001
  gamma: 0.1
  classifier_lr: 0.001
  lr: 0.01
  weight_decay: 0.0001

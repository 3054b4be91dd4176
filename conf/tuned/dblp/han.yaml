# @package _global_
# Appendix C of the tree-network paper, with less than its patience of 100.
patience: 30
model:
  metapaths:
    - [author, paper, author]
    - [author, paper, venue, paper, author]
    - [author, paper, term, paper, author]
  walks: null
  layers: 1
  hidden: 64
  heads: 8
  dropout: 0.6
  attention_dropout: 0.6
  lr: 0.005
  weight_decay: 0.001

# @package _global_
# Appendix C of the tree-network paper.
patience: 10
trainer:
  max_epochs: 100
model:
  metapaths:
    - [paper, author, paper]
    - [paper, subject, paper]
  walks: 100
  layers: 1
  hidden: 64
  heads: 8
  dropout: 0.5
  attention_dropout: 0.5
  lr: 0.005
  weight_decay: 0.001

# @package _global_
# Appendix C of the tree-network paper.
model:
  layers: 2
  hidden: 64
  heads: 8
  beta: 0.05
  dropout: 0.5
  attention_dropout: 0.5
  lr: 0.01
  weight_decay: 0

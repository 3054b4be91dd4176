# @package _global_
# Appendix C of the tree-network paper.
# Patience and epochs are three times its own, since an epoch here is always one step.
patience: 30
trainer:
  max_epochs: 300
model:
  metapaths:
    - [movie, director, movie]
    - [movie, actor, movie]
  walks: 100
  layers: 1
  hidden: 64
  heads: 8
  dropout: 0.5
  attention_dropout: 0.5
  lr: 0.005
  weight_decay: 0.001

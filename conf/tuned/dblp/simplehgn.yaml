# @package _global_
# Appendix C of the tree-network paper gives lr 0.01, no weight decay and every type's features,
# with which validation macro-F1 stalls near 89. These were chosen on validation.
patience: 30
model:
  layers: 2
  hidden: 64
  heads: 8
  beta: 0.05
  dropout: 0.5
  attention_dropout: 0.5
  features: target
  embeddings: true
  lr: 0.005
  weight_decay: 0.001

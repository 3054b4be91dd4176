# @package _global_
# Chosen on validation. Five layers, as the authors have, and no class_balance scored 30.
patience: 30
trainer:
  max_epochs: 300
model:
  layers: 2
  slope: 0.1
  weight_decay: 0.0002
  class_balance: 0.7
  hidden: 64
  heads: 8
  dropout: 0.5
  attention_dropout: 0.5
  embeddings: true
  lr: 0.005

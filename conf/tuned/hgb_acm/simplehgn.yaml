# @package _global_
# After the authors' settings for HGB, with fewer hidden units than their 512.
trainer:
  max_epochs: 300
model:
  layers: 2
  features: target
  weight_decay: 0.0001
  hidden: 64
  heads: 8
  dropout: 0.5
  attention_dropout: 0.5
  embeddings: true
  lr: 0.005

# @package _global_
# After the authors' settings for HGB, with fewer hidden units than their 512.
patience: 50
trainer:
  max_epochs: 200
model:
  hops: 4
  label_hops: 4
  hidden: 64
  task_layers: 4
  normalise_logits: true
  input_dropout: 0.1
  dropout: 0.5
  embeddings: true
  lr: 0.001
  weight_decay: 0

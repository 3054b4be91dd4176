# @package _global_
# The authors' meta-paths for HGB; the rest was chosen on validation.
patience: 30
trainer:
  max_epochs: 200
model:
  hops: 4
  label_hops: 4
  hidden: 64
  task_layers: 2
  normalise_logits: false
  input_dropout: 0.5
  dropout: 0.5
  embeddings: true
  lr: 0.002
  weight_decay: 0
  class_balance: 0.7

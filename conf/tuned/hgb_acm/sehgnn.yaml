# @package _global_
# After the authors' settings for HGB, with fewer hidden units than their 512.
patience: 50
trainer:
  max_epochs: 200
model:
  metapaths:
    - [paper]
    - [paper, paper]
    - [paper, author]
    - [paper, subject]
    - [paper, paper, paper]
    - [paper, paper, author]
    - [paper, paper, subject]
    - [paper, author, paper]
    - [paper, subject, paper]
  label_metapaths:
    - [paper, paper]
    - [paper, paper, paper]
    - [paper, author, paper]
    - [paper, subject, paper]
    - [paper, paper, paper, paper]
    - [paper, paper, author, paper]
    - [paper, paper, subject, paper]
    - [paper, author, paper, paper]
    - [paper, subject, paper, paper]
  hidden: 128
  task_layers: 3
  normalise_logits: true
  input_dropout: 0.1
  dropout: 0.5
  embeddings: true
  lr: 0.001
  weight_decay: 0

# @package _global_
# The authors' meta-paths for HGB, which leave out the terms; the rest was chosen on validation.
patience: 30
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
    - [paper, paper, paper, paper]
    - [paper, paper, paper, author]
    - [paper, paper, paper, subject]
    - [paper, paper, author, paper]
    - [paper, paper, subject, paper]
    - [paper, author, paper, paper]
    - [paper, author, paper, author]
    - [paper, author, paper, subject]
    - [paper, subject, paper, paper]
    - [paper, subject, paper, author]
    - [paper, subject, paper, subject]
    - [paper, paper, paper, paper, paper]
    - [paper, paper, paper, paper, author]
    - [paper, paper, paper, paper, subject]
    - [paper, paper, paper, author, paper]
    - [paper, paper, paper, subject, paper]
    - [paper, paper, author, paper, paper]
    - [paper, paper, author, paper, author]
    - [paper, paper, author, paper, subject]
    - [paper, paper, subject, paper, paper]
    - [paper, paper, subject, paper, author]
    - [paper, paper, subject, paper, subject]
    - [paper, author, paper, paper, paper]
    - [paper, author, paper, paper, author]
    - [paper, author, paper, paper, subject]
    - [paper, author, paper, author, paper]
    - [paper, author, paper, subject, paper]
    - [paper, subject, paper, paper, paper]
    - [paper, subject, paper, paper, author]
    - [paper, subject, paper, paper, subject]
    - [paper, subject, paper, author, paper]
    - [paper, subject, paper, subject, paper]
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
  input_dropout: 0.5
  dropout: 0.5
  lr: 0.002
  weight_decay: 0

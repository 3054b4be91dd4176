_target_: sage.Sage
name: sage
hidden: 64
dropout: 0.2
lr: 0.005
weight_decay: 5e-5

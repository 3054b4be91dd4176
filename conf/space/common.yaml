# What `hetlab tune` searches in every model: see docs/tuning.md.
lr: {low: 0.001, high: 0.05, log: true}
weight_decay: [0, 1e-5, 5e-5, 2e-4, 5e-4, 2e-3]
dropout: [0, 0.1, 0.2, 0.3, 0.5, 0.7]
hidden: [32, 64, 128]
class_balance: [0, 0.5, 1]

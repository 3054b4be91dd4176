lr: {low: 0.001, high: 0.05, log: true}
weight_decay: [0, 5e-5, 5e-4, 5e-3]
hidden: [32, 64, 128]
dropout: [0, 0.1, 0.3, 0.5]

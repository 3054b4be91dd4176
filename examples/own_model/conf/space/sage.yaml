lr: {low: 0.001, high: 0.05, log: true}
hidden: [32, 64, 128]
dropout: [0, 0.2, 0.5]

defaults: [common, _self_]

layers: [1, 2, 3]
channels: [1, 2, 4]
hidden: [16, 32, 64]
selection_lr: {low: 0.01, high: 0.5, log: true}
feature_dropout: [0, 0.2, 0.4, 0.6, 0.8]
degrees: [false, true]

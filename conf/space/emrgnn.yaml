defaults: [common, _self_]

layers: [2, 4, 8, 16]
lambda1: {low: 0.3, high: 300, log: true}
lambda2: {low: 1, high: 10000, log: true}
hidden: [null, 32, 64, 128]
width: [8, 16, 32, 64]
standardise: [false, true]
feature_dropout: [0, 0.2, 0.4, 0.6, 0.8]
degrees: [false, true]

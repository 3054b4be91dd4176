defaults: [common, _self_]

layers: [1, 2, 3]
hidden: [32, 64, 128, 256]
feature_dropout: [0, 0.2, 0.4, 0.6, 0.8]

defaults: [common, _self_]

layers: [2, 3, 5, 8]
aggregator: [semantic, mean, weighted]
feature_dropout: [0, 0.2, 0.4, 0.6, 0.8]
projection_dropout: [0, 0.2, 0.4, 0.6, 0.8]
degrees: [false, true]

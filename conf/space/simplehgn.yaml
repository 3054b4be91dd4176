defaults: [common, _self_]

layers: [1, 2, 3]
heads: [1, 4, 8]
slope: [0.05, 0.1, 0.2]
beta: [0, 0.05, 0.2]
attention_dropout: [0, 0.1, 0.3, 0.5]
degrees: [false, true]

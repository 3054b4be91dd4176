defaults: [common, _self_]

heads: [1, 4, 8]
attention_dropout: [0, 0.1, 0.3, 0.5]
degrees: [false, true]

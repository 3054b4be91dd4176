defaults: [common, _self_]

layers: [1, 2, 3, 4]
heads: [1, 2, 4, 8]
norm: [false, true]
degrees: [false, true]

defaults: [common, _self_]

layers: [1, 2, 3, 4]
degrees: [false, true]

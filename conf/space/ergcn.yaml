defaults: [common, _self_]

layers: [1, 2, 3]
hidden: [16, 32, 64, 128]

defaults: [hetgtan, _self_]

layers: [1, 2, 3, 4]

defaults: [hetgtcn, _self_]

layers: [1, 2, 3, 4]

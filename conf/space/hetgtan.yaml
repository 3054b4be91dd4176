defaults: [hetgtcn, _self_]

aggregator: [semantic, mean, weighted, none]
heads: [1, 2, 4]

defaults: [common, _self_]

lr: {low: 0.0003, high: 0.02, log: true}
self_weight: [1, 3, 10]
alpha: {low: 0.0001, high: 0.1, log: true}
gamma: {low: 0.01, high: 10, log: true}

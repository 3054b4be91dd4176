defaults: [common, _self_]

lr: {low: 0.0003, high: 0.02, log: true}
hops: [2, 3]
label_hops: [0, 2, 4]
task_layers: [1, 2, 3]
residual: [false, true]
input_dropout: [0, 0.1, 0.3, 0.5]
degrees: [false, true]

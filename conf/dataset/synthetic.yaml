_target_: hetlab.data.synthetic.Synthetic
name: synthetic
nodes: 100000
features: 32
graph_seed: 0
split: default

_target_: hetlab.models.simplehgn.SimpleHGN
name: simplehgn
layers: 2 # before the output layer, which is one more hop
hidden: 64 # all heads together
heads: 8
edge_hidden: 64 # the size of an edge type's embedding
slope: 0.05 # of the LeakyReLU
beta: 0.05 # the share of the previous layer's attention
dropout: 0.1 # before each layer
attention_dropout: 0.1
features: all # or target: treat every other type as featureless
degrees: false # add each node's log degree per relation to its features
embeddings: false # learn a vector for each node of a featureless type
lr: 0.005
weight_decay: 5e-5
class_balance: 0 # weigh each class by its frequency to the power of minus this

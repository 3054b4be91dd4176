# For unknown data: see docs/defaults.md. The paper's settings are in conf/tuned.
_target_: hetlab.models.het.HetGAT
name: hetgat
layers: auto # enough to hear from every node type, and at least 2
hidden: 64
aggregator: semantic
semantic_hidden: 128
heads: 1
feature_dropout: 0 # on the raw features
projection_dropout: 0 # on their projection
dropout: 0.2 # after each layer
degrees: true # add each node's log degree per relation to its features
embeddings: false # learn a vector for each node of a featureless type
lr: 0.01
weight_decay: 5e-5
class_balance: 0.5 # weigh each class by its frequency to the power of minus this

_target_: hetlab.models.het.HetGTAN
name: hetgtan
layers: 5
hidden: 64
aggregator: semantic
semantic_hidden: 128
heads: 1
feature_dropout: 0.1 # on the raw features
projection_dropout: 0.1 # on their projection
dropout: 0.1 # after each layer
degrees: false # add each node's log degree per relation to its features
embeddings: false # learn a vector for each node of a featureless type
lr: 0.005
weight_decay: 5e-5
class_balance: 0 # weigh each class by its frequency to the power of minus this

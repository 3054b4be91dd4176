# A plain torch module of stock PyG layers: see docs/extending.md.
_target_: hetlab.models.pyg.PygModel
name: pyg
module: hetlab.models.pyg.GraphSAGE # built as module(metadata, hidden, **arguments)
arguments: {}
hidden: 64
feature_dropout: 0 # on the raw features
dropout: 0.1 # on their projection, before the module
degrees: true # add each node's log degree per relation to its features
embeddings: false # learn a vector for each node of a featureless type
lr: 0.005
weight_decay: 5e-5
class_balance: 0 # weigh each class by its frequency to the power of minus this

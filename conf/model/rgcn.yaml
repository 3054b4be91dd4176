_target_: hetlab.models.rgcn.RGCN
name: rgcn
layers: 2
hidden: 64
bases: 8 # each relation's matrix is a mix of this many; null: its own
blocks: null # with bases=null: block-diagonal matrices with this many blocks
one_hot: true # in a graph without any features, the first layer has weights for each node
feature_dropout: 0
dropout: 0.1
degrees: false # add each node's log degree per relation to its features
embeddings: false # learn a vector for each node of a featureless type
lr: 0.005
weight_decay: 5e-5
class_balance: 0

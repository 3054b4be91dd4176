_target_: hetlab.models.homogeneous.GCN
name: gcn
layers: 2
hidden: 64
dropout: 0.1 # on the projection, and between layers
degrees: false # add each node's log degree per relation to its features
embeddings: false # learn a vector for each node of a featureless type
lr: 0.005
weight_decay: 5e-5
class_balance: 0 # weigh each class by its frequency to the power of minus this

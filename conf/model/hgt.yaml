_target_: hetlab.models.hgt.HGT
name: hgt
layers: 2
hidden: 64 # all heads together
heads: 4
dropout: 0.2 # on each layer's update
norm: true # layer normalisation after each layer
degrees: false # add each node's log degree per relation to its features
embeddings: false # learn a vector for each node of a featureless type
lr: 0.005
weight_decay: 5e-5
class_balance: 0 # weigh each class by its frequency to the power of minus this

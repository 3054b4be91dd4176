_target_: hetlab.models.gtn.GTN
name: gtn
layers: 2 # a soft meta-path has up to layers + 1 steps
channels: 2
hidden: 32 # for each channel
feature_dropout: 0 # on the raw features
dropout: 0.1 # on the channels
selection_lr: 0.05 # for the weights that choose relations; null takes lr
shared_input: false # one projection for all types with the same number of features
degrees: false # add each node's log degree per relation to its features
embeddings: false # learn a vector for each node of a featureless type
lr: 0.005
weight_decay: 5e-5
class_balance: 0 # weigh each class by its frequency to the power of minus this

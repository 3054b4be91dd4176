_target_: hetlab.models.han.HAN
name: han
metapaths: null # as in [[paper, author, paper]]; null derives them from the schema
hops: 2 # the most steps in a derived meta-path
max_metapaths: 12 # the most that are derived
walks: 16 # the most instances per node that give its neighbours; null takes all
layers: 1
hidden: 64 # all heads together
heads: 8
semantic_hidden: 128
dropout: 0.1 # on each layer's input
attention_dropout: 0.1
degrees: false # add each node's log degree per relation to its features
embeddings: false # learn a vector for each node of a featureless type
lr: 0.005
weight_decay: 5e-5
class_balance: 0 # weigh each class by its frequency to the power of minus this

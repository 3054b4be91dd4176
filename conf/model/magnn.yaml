_target_: hetlab.models.magnn.MAGNN
name: magnn
metapaths: null # as in [[paper, author, paper]]; null derives them from the schema
hops: 2 # the most steps in a derived meta-path
max_metapaths: 12 # the most that are derived
walks: 16 # the most instances per node and meta-path
layers: 1
hidden: 64 # all heads together; a node has hidden / heads units
heads: 4
semantic_hidden: 128
dropout: 0.1 # on the projection
attention_dropout: 0.1
features: all # or target: treat every other type as featureless
degrees: false # add each node's log degree per relation to its features
embeddings: false # learn a vector for each node of a featureless type
lr: 0.005
weight_decay: 5e-5
class_balance: 0 # weigh each class by its frequency to the power of minus this

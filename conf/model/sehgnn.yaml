_target_: hetlab.models.sehgnn.SeHGNN
name: sehgnn
metapaths: null # as in [[paper, author, paper]]; null derives them from the schema
hops: 2 # the most steps in a derived meta-path
max_metapaths: 48 # the most that are derived
label_metapaths: null # closed paths for the training labels; null derives them
label_hops: 2 # the most steps in a derived one; 0 propagates no label
hidden: 64
task_layers: 2 # of the final MLP
residual: false # add the first meta-path's input to the fused state
normalise_logits: false # batch normalisation on the outputs
input_dropout: 0.1
dropout: 0.1
degrees: false # add each node's log degree per relation to its features
embeddings: false # learn a vector for each node of a featureless type
lr: 0.005
weight_decay: 0
class_balance: 0 # weigh each class by its frequency to the power of minus this

_target_: hetlab.models.dmgi.DMGI
name: dmgi
metapaths: null # as in [[paper, author, paper]]; null derives them from the schema
hops: 2 # the most steps in a derived meta-path
max_metapaths: 12 # the most that are derived
walks: 16 # the most instances per node that give its neighbours; null takes all
hidden: 64
dropout: 0.1 # on the raw features
self_weight: 3 # of a node's link to itself
alpha: 0.001 # the weight of the consensus term
gamma: 0.1 # the weight of the semi-supervised term
classifier_lr: 0.01 # for the layer that predicts from the consensus
lr: 0.005
weight_decay: 1e-4
class_balance: 0 # weigh each class by its frequency to the power of minus this

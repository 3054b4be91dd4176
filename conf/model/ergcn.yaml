_target_: hetlab.models.rgcn.ERGCN
name: ergcn
layers: 2
hidden: 64
bases: null # of the layers after the first, as in rgcn
blocks: null
embeddings: true # false: featureless nodes are known by their degrees, so new ones can be predicted
dropout: 0.1
lr: 0.01
weight_decay: 5e-5
class_balance: 0

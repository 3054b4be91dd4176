_target_: hetlab.models.emrgnn.EMRGNN
name: emrgnn
layers: 8
lambda1: 9 # smoothness, against staying near the node's own features
lambda2: 9 # evenness of the relation coefficients; 1e9 holds them uniform
adjacency: walk # or symmetric (the paper's), row (its authors' code)
scaling: chance # of each relation's roughness: or none (the paper's), edges (its authors' code)
standardise: true # each node's transformed features, to mean 0 and variance 1
hidden: 64 # of the feature transform and the classifier; null makes both linear
width: 16 # of what is propagated
feature_dropout: 0.1
dropout: 0.1
degrees: false # add each node's log degree per relation to its features
embeddings: auto # a learned vector for each featureless node; auto: if no type has features
lr: 0.01
weight_decay: 5e-4
class_balance: 0

# Any data set of PyTorch Geometric: dataset=pyg dataset.source=Planetoid dataset.arguments={name:Cora}
_target_: hetlab.data.pyg.PygData
name: pyg
source: ??? # a class in torch_geometric.datasets, or the dotted path of your own
arguments: null # for that class
path: null # its `root`; unset, a folder in the cache
target: null # the node type to predict; unset, the one that has `y`
task: null # multiclass, multilabel or regression; unset, judged from `y`
reverse: true # add the reverse of each relation that lacks one
fold: 0 # which split, if the masks hold several
split: default

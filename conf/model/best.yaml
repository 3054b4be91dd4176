# An ensemble that adapts itself to the data: see docs/best.md.
_target_: hetlab.models.best.Best
name: best
members: auto # or a list of: features, labels, tree, self_trained_tree, rgcn
hidden: 64 # of the tree networks on words; those for tables have half of it
averaging: 0.9 # the decay of each member's mean over epochs; 0 takes single epochs
member_patience: 40 # epochs without progress on validation before a member stops
aim: macro_f1 # of `prediction`; accuracy takes the likeliest class

# Not even the learning curves.
name: none

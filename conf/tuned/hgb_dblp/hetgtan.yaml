# @package _global_
# The venues have no features. HGB gives such nodes one-hot inputs, which is a vector for each.
model:
  embeddings: true

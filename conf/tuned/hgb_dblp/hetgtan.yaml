# @package _global_
# The tree-network paper's settings for DBLP, and a vector for each venue, as they have no features.
# With the defaults, semantic attention ignores the venues and validation stalls near 88.
model:
  layers: 5
  dropout: 0
  degrees: false
  embeddings: true
  lr: 0.005
  class_balance: 0

_target_: hetlab.data.benchmarks.MagnnBenchmark
name: acm
files:
  - acm/adjM.npz
  - acm/features_0.npz
  - acm/features_1.npz
  - acm/features_2.npz
  - acm/labels.npy
  - acm/node_types.npy
node_types: [paper, author, subject]
split_file: acm/train_val_test_idx.npz
split: default

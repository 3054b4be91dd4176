_target_: hetlab.data.benchmarks.HgbBenchmark
name: dblp
files: [hgb/DBLP.zip]
# Appendix A of the tree-network paper: papers take their authors' mean features, and then
# venues their papers'.
averaged:
  paper: author
  venue: paper
split_file: dblp/DBLP_label_split
emr_split: dblp/train_val_test_idx.npz
split: default

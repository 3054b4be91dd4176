_target_: hetlab.data.benchmarks.HgbBenchmark
name: hgb_dblp
files: [hgb/DBLP.zip]
emr_split: dblp/train_val_test_idx.npz
split: default

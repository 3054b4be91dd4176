_target_: hetlab.data.benchmarks.HgbBenchmark
name: hgb_acm
files: [hgb/ACM.zip]
emr_split: [600, 300, 2125] # the paper gives the sizes, and not the nodes
split: default

# 1.9 million nodes: see docs/scaling.md.
_target_: hetlab.data.mag.MagBenchmark
name: ogbn_mag
files: [ogb/mag.zip]
split: default

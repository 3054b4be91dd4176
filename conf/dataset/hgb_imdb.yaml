# Multi-label: a movie has any number of five genres.
_target_: hetlab.data.benchmarks.HgbBenchmark
name: hgb_imdb
files: [hgb/IMDB.zip]
split: default

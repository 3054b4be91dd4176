_target_: hetlab.data.benchmarks.MagnnBenchmark
name: imdb
files: [imdb/IMDB_processed.zip]
node_types: [movie, director, actor]
split_file: imdb/IMDB_label_split
split: default

# Only the learning curves, in seed_N/metrics.csv. Every other logger writes them too.
_target_: null
name: csv

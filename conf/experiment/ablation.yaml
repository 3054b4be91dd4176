title: Aggregators of the tree networks
grid:
  model: [hetgtcn, hetgtan]
  aggregator: [none, mean, weighted, semantic]
  dataset: [acm, imdb, dblp]
settings:
  runs: 30
  depth: 5
cases:
  - where: {model: [hetgtcn], aggregator: [none]}
    skip: Only the attention models can do without an aggregator.
tables:
  - kind: scores
    rows: [model, aggregator]
    columns: [dataset]
    measures: [macro_f1]
    trimmed: true
published:
  source: Table IV of Wu and Wang, "Heterogeneous Graph Tree Networks" (2022)
  axes: [model, aggregator, dataset]
  values: # [mean, deviation]
    macro_f1:
      hetgtcn:
        mean: {acm: [92.3, 0.2], imdb: [60.5, 0.7], dblp: [91.2, 0.7]}
        weighted: {acm: [91.7, 1.3], imdb: [60.1, 0.7], dblp: [93.8, 0.7]}
        semantic: {acm: [92.3, 0.2], imdb: [60.5, 0.5], dblp: [94.2, 0.2]}
      hetgtan:
        none: {acm: [91.8, 0.3], imdb: [60.4, 0.5], dblp: [94.1, 0.3]}
        mean: {acm: [91.9, 0.3], imdb: [60.9, 0.7], dblp: [94.4, 0.2]}
        weighted: {acm: [91.9, 0.5], imdb: [60.9, 0.5], dblp: [94.4, 0.2]}
        semantic: {acm: [92.3, 0.3], imdb: [60.8, 0.7], dblp: [94.4, 0.2]}

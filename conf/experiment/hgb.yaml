# HGB's protocol: its test nodes, a fifth of the rest for validation, and five seeds.
title: The Heterogeneous Graph Benchmark
grid:
  model: [rgcn, simplehgn, sehgnn, hetgtan]
  dataset: [hgb_dblp, hgb_imdb, hgb_acm]
settings:
  runs: 5
tables:
  - {kind: scores, rows: [model], columns: [dataset], measures: [macro_f1, micro_f1]}
published:
  source: Yang et al., "Simple and Efficient Heterogeneous Graph Neural Network" (2023)
  axes: [model, dataset]
  values:
    macro_f1:
      rgcn: {hgb_dblp: 91.52, hgb_imdb: 58.85, hgb_acm: 91.55}
      simplehgn: {hgb_dblp: 94.01, hgb_imdb: 63.53, hgb_acm: 93.42}
      sehgnn: {hgb_dblp: 95.06, hgb_imdb: 67.11, hgb_acm: 94.05}
    micro_f1:
      rgcn: {hgb_dblp: 92.07, hgb_imdb: 62.05, hgb_acm: 91.41}
      simplehgn: {hgb_dblp: 94.46, hgb_imdb: 67.36, hgb_acm: 93.35}
      sehgnn: {hgb_dblp: 95.42, hgb_imdb: 69.17, hgb_acm: 93.98}

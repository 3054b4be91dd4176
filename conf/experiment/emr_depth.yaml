# Figure 3 of Wang et al., "Ensemble Multi-Relational Graph Neural Networks" (2022).
title: Accuracy against depth
grid:
  model: [emrgnn, rgcn, gat]
  dataset: [dblp, hgb_acm]
  depth: [2, 4, 8, 16, 32, 64]
settings:
  runs: 10
  dataset.split: emr
tables:
  - {kind: scores, rows: [dataset, model], columns: [depth], measures: [accuracy]}
figures:
  - {kind: curves, x: depth, measure: accuracy}

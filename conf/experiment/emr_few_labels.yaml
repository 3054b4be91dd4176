# Table 4 of Wang et al., "Ensemble Multi-Relational Graph Neural Networks" (2022).
title: Accuracy with part of the training labels
grid:
  model: [rgcn, emrgnn]
  dataset: [dblp, hgb_acm]
  dataset.label_fraction: [0.1, 0.25, 0.5, 1]
settings:
  runs: 10
  dataset.split: emr
tables:
  - {kind: scores, rows: [dataset, model], columns: [dataset.label_fraction], measures: [accuracy]}
figures:
  - {kind: curves, x: dataset.label_fraction, measure: accuracy}

# The table of docs/best.md.
title: model=best beside HetGTAN
grid:
  model: [best, hetgtan]
  dataset: [acm, imdb, dblp, hgb_acm, hgb_dblp, hgb_imdb, mutag]
settings:
  runs: 5
tables:
  - {kind: scores, rows: [dataset], columns: [model], measures: [macro_f1, accuracy, calibration_error]}

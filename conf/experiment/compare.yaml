# For your own data: -m experiment=compare dataset=tables dataset.path=graph.yaml
title: Which model suits these data
grid:
  model: [mlp, gcn, rgcn, hetgtcn, hetgtan, sehgnn, emrgnn, best]
  dataset: [demo]
settings:
  runs: 5
tables:
  - {kind: scores, title: Validation, rows: [model], columns: [dataset], part: val, baseline: mlp}
  - {kind: scores, title: Test, rows: [model], columns: [dataset]}

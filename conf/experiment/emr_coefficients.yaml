title: Accuracy with each relation alone, against its coefficient
grid:
  model: [emrgnn]
  dataset: [hgb_acm]
  # Each comes with its reverse. The run with all of them gives the coefficients.
  dataset.relations: [null, paper-cite-paper, paper-author, paper-subject, paper-term]
settings:
  runs: 10
  dataset.split: emr
tables:
  - {kind: correlation, rows: [dataset.relations], measures: [accuracy]}
figures:
  - {kind: coefficients, measure: accuracy}
published:
  source: Section 4.3 of Wang et al., "Ensemble Multi-Relational Graph Neural Networks" (2022)
  axes: [model, dataset]
  values:
    pearson_r: {emrgnn: {hgb_acm: 0.7918}}

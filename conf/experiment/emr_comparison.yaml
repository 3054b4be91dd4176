# Tables 2 and 3 of Wang et al., "Ensemble Multi-Relational Graph Neural Networks" (2022).
# Its scores were not at hand, so none stands beside ours.
title: Node classification on multi-relational graphs
grid:
  model: [gcn, gat, han, rgcn, ergcn, emrgnn]
  dataset: [dblp, hgb_acm, mutag, bgs]
settings:
  runs: 10
  dataset.split: emr
cases:
  - where: {model: [han], dataset: [mutag, bgs]}
    skip: The paper runs HAN only on graphs with several node types.
  # These graphs have no features. The relational models learn a vector per node by themselves.
  - where: {model: [gcn, gat], dataset: [mutag, bgs]}
    settings: {model.embeddings: true}
tables:
  - {kind: scores, rows: [model], columns: [dataset], measures: [accuracy, macro_recall]}
  - {kind: efficiency, title: Parameters, rows: [model], columns: [dataset], measures: [parameters]}

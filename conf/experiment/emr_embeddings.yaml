title: The last layer's embeddings on DBLP
grid:
  model: [gcn, gat, rgcn, emrgnn]
  dataset: [dblp]
settings:
  runs: 10
  dataset.split: emr
tables:
  - {kind: scores, rows: [model], columns: [dataset], measures: [accuracy]}
figures:
  - {kind: embeddings, panels: model}
published:
  source: >-
    Figure 2 of Wang et al., "Ensemble Multi-Relational Graph Neural Networks" (2022).
    Its value for GAT was not at hand
  axes: [model, dataset]
  values:
    silhouette: {gcn: {dblp: 0.6196}, rgcn: {dblp: 0.6093}, emrgnn: {dblp: 0.7799}}

title: Macro-F1 against depth
grid:
  model: [hetgtan, hetgtcn, hetgat, hetgcn, rgcn, han, hgt, simplehgn]
  dataset: [acm, imdb, dblp]
  depth: [2, 5, 10, 20]
settings:
  runs: 30
cases:
  # As in the notebooks behind the figure.
  - where: {model: [simplehgn], depth: [5, 10, 20]}
    settings: {model.heads: 1}
  - where: {model: [hetgtan], dataset: [acm], depth: [20]}
    settings: {model.dropout: 0}
  - where: {model: [hetgtan], dataset: [dblp], depth: [2]}
    settings: {model.feature_dropout: 0.8, model.projection_dropout: 0.8, model.dropout: 0.2}
  - where: {model: [hetgat, hetgcn], depth: [10, 20]}
    settings: {model.weight_decay: 0}
  - where: {model: [han], depth: [10, 20]}
    settings: {model.dropout: 0.4, model.attention_dropout: 0.4, model.weight_decay: 1e-4}
  - where: {model: [han], dataset: [dblp], depth: [10]}
    settings: {model.heads: 4}
  - where: {model: [han], dataset: [dblp], depth: [20]}
    settings: {model.heads: 1}
tables:
  - {kind: scores, rows: [dataset, model], columns: [depth], measures: [macro_f1], trimmed: true}
figures:
  - {kind: curves, x: depth, measure: macro_f1, trimmed: true}
published:
  source: >-
    Figure 3 of Wu and Wang, "Heterogeneous Graph Tree Networks" (2022), with the values from
    its authors' notebooks. They give two for HAN on DBLP at depth 10, which is left blank
  axes: [model, dataset, depth]
  values:
    macro_f1:
      hetgtan:
        acm: {2: 91.7, 5: 92.3, 10: 91.9, 20: 91.9}
        imdb: {2: 58.8, 5: 60.8, 10: 60.6, 20: 60.8}
        dblp: {2: 93.5, 5: 94.4, 10: 94.4, 20: 94.3}
      hetgtcn:
        acm: {2: 92.3, 5: 92.3, 10: 92.3, 20: 92.3}
        imdb: {2: 60.1, 5: 60.5, 10: 60.7, 20: 60.5}
        dblp: {2: 93.7, 5: 94.2, 10: 94.3, 20: 94.2}
      hetgat:
        acm: {2: 91.7, 5: 91.3, 10: 88.2, 20: 65.1}
        imdb: {2: 58.4, 5: 56.4, 10: 51.7, 20: 43.7}
        dblp: {2: 92.8, 5: 92.9, 10: 92.2, 20: 43.0}
      hetgcn:
        acm: {2: 91.1, 5: 88.1, 10: 83.9, 20: 66.1}
        imdb: {2: 57.8, 5: 50.1, 10: 44.3, 20: 17.4}
        dblp: {2: 92.1, 5: 90.0, 10: 84.9, 20: 11.1}
      rgcn:
        acm: {2: 91.6, 5: 90.1, 10: 71.4, 20: 17.4}
        imdb: {2: 58.0, 5: 56.0, 10: 29.2, 20: 17.0}
        dblp: {2: 92.8, 5: 93.2, 10: 93.1, 20: 92.1}
      han:
        acm: {2: 90.1, 5: 78.5, 10: 74.7, 20: 34.0}
        imdb: {2: 57.6, 5: 56.0, 10: 53.2, 20: 23.9}
        dblp: {2: 91.9, 5: 90.9, 20: 10.0}
      hgt:
        acm: {2: 87.1, 5: 87.4, 10: 88.8, 20: 62.6}
        imdb: {2: 56.0, 5: 56.3, 10: 56.1, 20: 41.9}
        dblp: {2: 89.7, 5: 91.6, 10: 92.1, 20: 74.3}
      simplehgn:
        acm: {2: 91.4, 5: 91.0, 10: 64.8, 20: 21.8}
        imdb: {2: 56.3, 5: 56.1, 10: 48.7, 20: 27.9}
        dblp: {2: 93.6, 5: 93.7, 10: 93.2, 20: 26.7}

title: Node classification on ACM, IMDB and DBLP
grid:
  model: [rgcn, han, magnn, gtn, hgt, simplehgn, dmgi,
          gcn, gat, hetgcn, hetgat, hetgtcn, hetgtan]
  dataset: [acm, imdb, dblp]
settings:
  runs: 30
tables:
  - {kind: scores, rows: [model], columns: [dataset], measures: [macro_f1, micro_f1], trimmed: true}
figures:
  - {kind: speed, title: Macro-F1 against the time of an epoch, measure: macro_f1, trimmed: true}
published:
  source: Table II of Wu and Wang, "Heterogeneous Graph Tree Networks" (2022)
  axes: [model, dataset]
  values: # [mean, deviation]
    macro_f1:
      rgcn: {acm: [91.6, 0.5], imdb: [58.0, 0.8], dblp: [92.8, 0.6]}
      han: {acm: [91.2, 0.2], imdb: [57.4, 0.4], dblp: [92.4, 0.2]}
      magnn: {acm: [90.7, 0.5], imdb: [58.7, 0.5], dblp: [93.0, 0.3]}
      gtn: {acm: [90.7, 0.3], imdb: [55.7, 0.8], dblp: [93.1, 0.4]}
      hgt: {acm: [87.1, 1.0], imdb: [56.3, 0.6], dblp: [91.6, 0.8]}
      simplehgn: {acm: [91.4, 0.4], imdb: [56.3, 0.5], dblp: [93.6, 0.2]}
      dmgi: {acm: [90.0, 0.6], imdb: [56.9, 1.0], dblp: [91.9, 0.3]}
      gcn: {acm: [90.7, 0.7], imdb: [57.1, 0.7], dblp: [83.5, 0.2]}
      gat: {acm: [91.4, 0.6], imdb: [57.0, 1.1], dblp: [89.8, 0.8]}
      hetgcn: {acm: [91.1, 0.5], imdb: [57.8, 0.8], dblp: [92.1, 0.7]}
      hetgat: {acm: [91.7, 0.4], imdb: [58.4, 0.9], dblp: [92.8, 0.5]}
      hetgtcn: {acm: [92.3, 0.2], imdb: [60.5, 0.5], dblp: [94.2, 0.2]}
      hetgtan: {acm: [92.3, 0.3], imdb: [60.8, 0.7], dblp: [94.4, 0.2]}
    micro_f1:
      rgcn: {acm: [91.7, 0.4], imdb: [58.1, 0.6], dblp: [93.4, 0.5]}
      han: {acm: [91.0, 0.2], imdb: [57.2, 0.6], dblp: [93.2, 0.2]}
      magnn: {acm: [90.8, 0.5], imdb: [58.7, 0.7], dblp: [93.6, 0.2]}
      gtn: {acm: [90.1, 1.1], imdb: [55.4, 0.9], dblp: [94.1, 0.3]}
      hgt: {acm: [87.3, 1.4], imdb: [55.8, 0.9], dblp: [92.2, 0.6]}
      simplehgn: {acm: [91.5, 0.3], imdb: [56.1, 0.6], dblp: [94.3, 0.2]}
      dmgi: {acm: [90.5, 0.2], imdb: [56.3, 1.1], dblp: [92.9, 0.2]}
      gcn: {acm: [90.4, 1.0], imdb: [57.2, 0.9], dblp: [84.9, 0.3]}
      gat: {acm: [91.2, 0.7], imdb: [56.3, 1.1], dblp: [90.9, 0.8]}
      hetgcn: {acm: [90.7, 0.9], imdb: [57.4, 0.8], dblp: [93.2, 0.5]}
      hetgat: {acm: [91.7, 0.6], imdb: [57.8, 1.0], dblp: [93.6, 0.4]}
      hetgtcn: {acm: [92.1, 0.6], imdb: [60.0, 0.5], dblp: [94.8, 0.2]}
      hetgtan: {acm: [92.2, 0.4], imdb: [61.0, 0.5], dblp: [95.2, 0.2]}

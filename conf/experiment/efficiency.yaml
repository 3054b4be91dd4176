title: Time and memory of training
timed: true
grid:
  model: [magnn, dmgi, simplehgn, gtn, hgt, han, rgcn, hetgat, hetgtan, hetgcn, hetgtcn]
  dataset: [acm, imdb, dblp]
settings:
  runs: 1
  trainer.max_epochs: 12
cases:
  # The others have meta-paths of two steps.
  - where: {model: [simplehgn, gtn, hgt, rgcn, hetgat, hetgtan, hetgcn, hetgtcn]}
    settings: {depth: 2}
tables:
  - kind: efficiency
    rows: [model]
    columns: [dataset]
    measures: [epoch_ms, peak_memory_mib, parameters]
published:
  source: >-
    Table III of Wu and Wang, "Heterogeneous Graph Tree Networks" (2022), measured on a GPU.
    Its GB are given as 1,024 MiB. There, MAGNN takes mini-batches of 8 nodes on DBLP
  axes: [model, dataset]
  values:
    epoch_ms:
      magnn: {acm: 677.2, imdb: 164.9, dblp: 15628.0}
      dmgi: {acm: 143.5, imdb: 111.5, dblp: 285.3}
      simplehgn: {acm: 72.9, imdb: 72.2, dblp: 113.0}
      gtn: {acm: 70.3, imdb: 23.6, dblp: 183.3}
      hgt: {acm: 44.6, imdb: 43.7, dblp: 96.7}
      han: {acm: 42.0, imdb: 11.0, dblp: 109.5}
      rgcn: {acm: 25.6, imdb: 26.2, dblp: 33.2}
      hetgat: {acm: 24.8, imdb: 21.8, dblp: 31.1}
      hetgtan: {acm: 18.5, imdb: 17.0, dblp: 27.4}
      hetgcn: {acm: 15.8, imdb: 15.5, dblp: 22.0}
      hetgtcn: {acm: 15.5, imdb: 15.4, dblp: 21.8}
    peak_memory_mib:
      magnn: {acm: 10854, imdb: 2355, dblp: 1638}
      dmgi: {acm: 1536, imdb: 1434, dblp: 1843}
      simplehgn: {acm: 1229, imdb: 1229, dblp: 1126}
      gtn: {acm: 3174, imdb: 1331, dblp: 8704}
      hgt: {acm: 1229, imdb: 1229, dblp: 1229}
      han: {acm: 2150, imdb: 1229, dblp: 3686}
      rgcn: {acm: 1126, imdb: 1229, dblp: 1229}
      hetgat: {acm: 1229, imdb: 1331, dblp: 1229}
      hetgtan: {acm: 1126, imdb: 1229, dblp: 1229}
      hetgcn: {acm: 1229, imdb: 1229, dblp: 1229}
      hetgtcn: {acm: 1126, imdb: 1229, dblp: 1229}

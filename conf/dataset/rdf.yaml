# Your own knowledge graph: see docs/knowledge-graphs.md.
_target_: hetlab.data.rdf.module.Rdf
name: rdf
path: ??? # .nt, .ttl, .rdf, .owl or .xml, also with .gz
labels: null # a table of IRIs and labels
label_predicate: null # removed from the graph; without a table, its objects are the labels
drop: [] # other predicates to remove
id_column: null # by default "iri" or "id", or else the first
label_column: null # by default "label", or else the only other one
split_column: null # by default "split"; without one, a stratified 60/20/20
task: multiclass # or multilabel, regression
predict: alike # nodes that share an rdf:type with a labelled one; or all
facts: true # a feature for each predicate and neighbour that several nodes share
split: default

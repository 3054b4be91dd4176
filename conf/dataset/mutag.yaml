_target_: hetlab.data.rdf.module.RdfBenchmark
name: mutag
files: [mutag/mutag_stripped.nt.gz, mutag/trainingSet.tsv, mutag/testSet.tsv]
id_column: bond
label_column: label_mutagenic
facts: false # as published, the nodes have no features
emr_split: default
split: default

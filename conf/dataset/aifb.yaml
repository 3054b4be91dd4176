_target_: hetlab.data.rdf.module.RdfBenchmark
name: aifb
files: [aifb/aifb_stripped.nt.gz, aifb/trainingSet.tsv, aifb/testSet.tsv]
id_column: person
label_column: label_affiliation
facts: false # as published, the nodes have no features
split: default

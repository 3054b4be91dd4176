_target_: hetlab.data.rdf.module.RdfBenchmark
name: bgs
files: [bgs/bgs.tgz, "bgs/trainingSet(lith).tsv", "bgs/testSet(lith).tsv"]
member: bgs_stripped.nt.gz
id_column: rock
label_column: label_lithogenesis
facts: false # as published, the nodes have no features
emr_split: default
split: default

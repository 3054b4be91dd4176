# Your own linked tables: see docs/tables.md.
_target_: hetlab.data.tables.module.Tables
name: tables
path: null # of a graph.yaml; `hetlab init FOLDER` drafts one
split: default

_target_: hetlab.training.tracking.CsvTracker
name: csv

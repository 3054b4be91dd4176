# Trains for all of trainer.max_epochs, and keeps the mean of the last epochs' weights.
swa:
  _target_: pytorch_lightning.callbacks.StochasticWeightAveraging
  swa_lrs: 0.005
  swa_epoch_start: 0.5 # a share of the epochs, or a whole number of them

# torch's Adam, which also takes the sparse gradients of loader=sampled.
_target_: hetlab.models.optimizer.LazyAdam
lr: null # unset, model.lr
weight_decay: null # unset, model.weight_decay

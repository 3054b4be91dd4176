# Adam with decoupled weight decay, which wants larger values, such as 0.01.
defaults: [adam, _self_]

_target_: torch.optim.AdamW
fused: true

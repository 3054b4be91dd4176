_target_: hetlab.training.tracking.WandbTracker
name: wandb
project: hetlab
entity: null
mode: online # or offline; without a login it is offline anyway

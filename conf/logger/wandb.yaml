_target_: pytorch_lightning.loggers.WandbLogger
name: wandb
project: null # unset, WANDB_PROJECT or else hetlab
entity: null
group: null # unset, WANDB_RUN_GROUP or else one for each configuration
tags: [] # beside WANDB_TAGS and hetlab's own
mode: online # or offline; without a login it is offline anyway

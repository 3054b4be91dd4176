_target_: hetlab.data.loaders.Full
name: full

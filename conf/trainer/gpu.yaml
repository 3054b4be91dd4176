defaults: [auto, _self_]

accelerator: cuda

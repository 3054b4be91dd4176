# Several processes, on one machine or more. See docs/distributed.md.
defaults:
  - auto
  - _self_
  - override /loader@_global_.loader: sampled

strategy: ddp
devices: auto # processes on each machine: what torchrun or Slurm started, else one for each GPU
num_nodes: auto # machines: what torchrun or Slurm started, else 1

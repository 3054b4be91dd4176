max_epochs: 500
accelerator: auto # CUDA if there is a card, else the CPU
devices: 1

layers: 2

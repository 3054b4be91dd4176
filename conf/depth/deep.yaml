layers: 10

layers: 20

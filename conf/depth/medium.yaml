layers: 5

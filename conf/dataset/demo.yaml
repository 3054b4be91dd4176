# A small generated graph that needs no download.
defaults: [synthetic, _self_]

name: demo
nodes: 2000

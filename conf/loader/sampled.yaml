# See docs/scaling.md.
_target_: hetlab.data.loaders.Sampled
name: sampled
batch_size: 512 # training nodes in a step
fanout: auto # neighbours per node and relation: a number, or one for each hop as in [10,5]
chunk_size: auto # nodes and edges that evaluation holds at once

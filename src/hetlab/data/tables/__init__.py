"""Linked tables, described by a graph.yaml, as a graph.

`reader.read_tables` builds the graph, and the `draft` package proposes a graph.yaml. Nothing is
imported here, so that drafting needs no torch.
"""

"""Readers that turn files into `HeteroData`, and the DataModules that serve them."""

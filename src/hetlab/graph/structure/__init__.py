"""The edges as a list, their reverses, and the sparse matrices that layers multiply by."""

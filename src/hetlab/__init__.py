"""Node classification on heterogeneous and multi-relational graphs."""

__version__ = "0.1.0"

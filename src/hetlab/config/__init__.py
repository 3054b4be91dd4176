"""Composing Hydra's configs, checking them, and building what they name."""

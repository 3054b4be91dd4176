"""The edge where Hydra's configs become plain, checked arguments."""

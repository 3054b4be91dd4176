"""`hetlab tune`: a search of one model's settings, on validation alone."""

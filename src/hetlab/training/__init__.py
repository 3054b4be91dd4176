"""Training over seeds, selection on validation, checkpoints and the result."""

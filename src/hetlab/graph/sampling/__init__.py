"""Large graphs in parts: sampled blocks for training, and chunks for exact evaluation."""

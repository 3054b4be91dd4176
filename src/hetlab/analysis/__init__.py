"""What is done with a trained run: predictions, explanations and reports."""

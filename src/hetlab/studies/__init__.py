"""Grids of runs: planning them, running what is missing, and reporting on them."""

"""Data generation and training recipes. A robot does not need this package."""

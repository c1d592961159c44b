"""Data and stages of the `parts` recipe."""

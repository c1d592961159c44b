"""Readers of the datasets of both papers, in the files that their authors publish."""

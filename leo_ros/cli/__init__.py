"""The leo command."""

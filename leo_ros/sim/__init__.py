"""Simulated scenes and sensors."""

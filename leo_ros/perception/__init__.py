"""Segmentation, the object map and the scene graph."""

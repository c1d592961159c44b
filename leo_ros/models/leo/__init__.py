"""LEO: an embodied generalist agent in a 3D world (Huang et al., 2024)."""

"""ShapeLLM: universal 3D object understanding for embodied interaction (Qi et al., 2024)."""

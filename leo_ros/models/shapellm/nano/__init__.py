"""ShapeLLM in a small configuration, with a head that selects the dense points of parts."""

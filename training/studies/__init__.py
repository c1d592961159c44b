"""Experiments that train small models and measure them, behind `leo eval`."""

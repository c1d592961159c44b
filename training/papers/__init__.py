"""The recipes of the LEO and ShapeLLM papers. docs/training.md is their manual."""

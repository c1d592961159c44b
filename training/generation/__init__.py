"""Has a language model write training data, as both papers do."""

"""The pieces of the object map."""

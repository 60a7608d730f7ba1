"""Model extraction: copying a model through its answers."""

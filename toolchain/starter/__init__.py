"""What `edgekiln init` does: it tries the ways to feed and read a model, and writes down the one that works."""

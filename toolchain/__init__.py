"""edgekiln: a build system for edge AI models."""

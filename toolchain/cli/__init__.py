"""The `edgekiln` command: all that is not a build."""

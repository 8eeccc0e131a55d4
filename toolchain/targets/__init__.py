"""One folder per target, each with a `target.py` that defines `TARGET`."""

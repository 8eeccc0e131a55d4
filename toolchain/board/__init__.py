"""Code that also runs where edgekiln is not installed: Python 3.8 or newer, numpy, and one image library."""

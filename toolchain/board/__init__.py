"""Code that also runs where edgekiln is not installed: Python 3.7 or newer, numpy, and one image library."""

"""Code that also runs where edgekiln is not installed: numpy alone, and Python 3.8 or newer."""

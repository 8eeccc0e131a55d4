"""Rewrites that make a graph faster and leave its results alone. `search.py` lists them, and keeps those that pay."""

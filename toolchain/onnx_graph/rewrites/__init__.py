"""Rewrites that give one form to what exporters write in many ways. `canonical.py` lists them in their order."""

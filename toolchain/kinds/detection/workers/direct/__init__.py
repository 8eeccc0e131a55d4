"""Finds the head that reads a compiled file's own outputs as its tail and its decoder together would."""

"""Runs compiled files where they belong: on this machine, or on a board."""

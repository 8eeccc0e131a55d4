"""Bundles and reports."""

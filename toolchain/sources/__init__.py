"""Fetching, identifying and importing models."""

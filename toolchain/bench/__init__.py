"""Timings on devices, and their history."""

"""Metrics, decoders and gates."""

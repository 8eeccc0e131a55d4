"""Translates the tail of a model from ONNX into plain C."""

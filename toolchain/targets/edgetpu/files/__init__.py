"""Readers of TFLite files, plain and compiled. They need only the standard library, and trust no byte."""

"""The front ends, which make the values of a model's inputs from a sample's files."""

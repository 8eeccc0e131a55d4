"""Estimates how long a Rockchip NPU takes, from the compiler's layer table or from a graph."""

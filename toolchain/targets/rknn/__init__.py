"""Rockchip NPUs, through rknn-toolkit2."""

"""Compares two models' answers, for both the gate and accuracy recovery. Their limits lie with them."""

"""Teaches the int8 graph to answer as the float one does, without labels. `distillation` is the way in."""

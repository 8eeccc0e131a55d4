"""One module per task. Each `score` goes through the cases once, and gives its headline figure first.

A new task also needs a model in tests/kit/spoiling.py, whose spoiled outputs its checks must refuse.
"""

"""Ways to win accuracy or time. Each gives moves or offers to the search, and has its place in `strategy.py`."""

"""One module per task. Each `score` goes through the cases once, and gives its headline figure first."""

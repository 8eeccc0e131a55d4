"""What a person sees: progress, step lines and tables."""

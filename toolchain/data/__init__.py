"""Images, arrays, labels and preprocessing."""

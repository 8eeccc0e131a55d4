"""Apache TVM, for CPUs and Mali GPUs."""

"""Kernels, and their sums over many rows to a stated error."""

"""Trained models as plain arrays, applied by our own kernels, and their file."""

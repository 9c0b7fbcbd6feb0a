"""Ordinary Python functions on tensors: `run` and `zip`."""

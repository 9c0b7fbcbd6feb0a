"""Numerical certificates: the range of every float32 value, and the outputs' rounding error."""

"""Scalar types, and the flat buffers that hold them."""

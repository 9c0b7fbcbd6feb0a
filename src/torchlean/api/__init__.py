"""Verifying, checking, bounding, tracing, loading and saving."""

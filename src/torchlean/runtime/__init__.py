"""Tensors, differentiation, tracing and the execution of graphs."""

"""Kernels for scalar functions: one small IR, and its code for the CPU and for CUDA."""

"""The aten provider: PyTorch's forward kernels, on the CPU or a GPU. Its autograd is never used."""

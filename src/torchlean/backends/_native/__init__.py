"""The reference provider: kernels generated for this processor, with every sum in order."""

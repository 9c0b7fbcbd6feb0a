"""PyTorch programs and weights, in and out."""

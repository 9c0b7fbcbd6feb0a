"""Where ops run: providers of kernels, and the profiles that choose among them."""

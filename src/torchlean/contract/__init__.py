"""The binary32 contract: what a device computes, beside software IEEE 754."""

"""Reading data sets. `torchlean data` prepares them."""

from torchlean.data._loaders import load_csv, load_npy

__all__ = ["load_csv", "load_npy"]

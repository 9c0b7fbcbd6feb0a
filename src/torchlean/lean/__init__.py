"""The bridge to the checker in `lean/`."""

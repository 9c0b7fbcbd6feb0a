"""The trusted part: only this package can establish a verdict. It never searches."""

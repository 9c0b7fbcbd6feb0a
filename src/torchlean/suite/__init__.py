"""Many instances on many processes."""

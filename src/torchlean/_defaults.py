"""Defaults that the Python functions and the command line share."""

TIMEOUT_SECONDS = 300.0
EXAMPLE_SECONDS = 10.0
MEMORY_GB = 4.0

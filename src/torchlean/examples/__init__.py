"""Recipes over the public library. Each is one command."""

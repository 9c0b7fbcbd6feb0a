"""Graphs and properties, as plain immutable data."""

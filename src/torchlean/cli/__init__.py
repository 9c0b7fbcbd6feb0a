"""The command line: parse, call, print."""

from torchlean.cli._main import main

__all__ = ["main"]

"""Verify neural networks for the float32 program that really runs."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from torchlean.api import (
        Certificate,
        CheckResult,
        Graph,
        InputError,
        Property,
        Result,
        Witness,
        bounds,
        check,
        load,
        save,
        verify,
    )

__all__ = [
    "Certificate",
    "CheckResult",
    "Graph",
    "InputError",
    "Property",
    "Result",
    "Witness",
    "bounds",
    "check",
    "load",
    "save",
    "verify",
]


def __getattr__(name: str) -> Any:
    # Lazily, so that the command line and the workers import only what they use.
    if name not in __all__:
        raise AttributeError(f"module 'torchlean' has no attribute '{name}'")
    return getattr(importlib.import_module("torchlean.api"), name)


def __dir__() -> list[str]:
    return __all__

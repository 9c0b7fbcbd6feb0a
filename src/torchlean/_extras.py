"""Libraries that only an extra installs."""

from importlib import import_module
from typing import Any

from torchlean._errors import InputError


def needs(library: str, extra: str) -> str:
    return f"needs {library}: pip install 'torchlean[{extra}]'"


def optional(module: str, extra: str = "examples") -> Any:
    try:
        return import_module(module)
    except ImportError:
        raise InputError(f"this {needs(module.partition('.')[0], extra)}") from None

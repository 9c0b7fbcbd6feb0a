"""Libraries that only an extra installs."""

from importlib import import_module
from typing import Any

from torchlean._errors import InputError


def optional(module: str, extra: str = "examples") -> Any:
    try:
        return import_module(module)
    except ImportError:
        library = module.partition(".")[0]
        raise InputError(f"this needs {library}; install torchlean[{extra}]") from None

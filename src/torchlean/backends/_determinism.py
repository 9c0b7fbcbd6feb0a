"""The one process-wide switch: whether a GPU's reductions keep a fixed order."""

import os

from torchlean._errors import InputError

_enabled = os.environ.get("TORCHLEAN_CUDA_DETERMINISTIC_REDUCTIONS", "") not in ("", "0")


def set_deterministic(enabled: bool) -> None:
    """Make reductions on a GPU repeat bit for bit. This overrides the environment."""
    global _enabled
    if not isinstance(enabled, bool):
        raise InputError(f"set_deterministic takes True or False, not {enabled!r}")
    _enabled = enabled


def is_deterministic() -> bool:
    """Whether reductions on a GPU keep a fixed order."""
    return _enabled

"""PyTorch's global switches, set as we need them during our calls and put back afterwards."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from torchlean.backends._determinism import is_deterministic

_LOCK = threading.RLock()

_backends: Any = torch.backends
if hasattr(_backends, "fp32_precision"):
    # Parents first. What differs after that was set by the user, so it can be restored exactly.
    _FULL_PRECISION: list[tuple[Any, str, Any]] = [
        (owner, "fp32_precision", "ieee")
        for owner in (
            *(_backends, _backends.cudnn, _backends.cuda.matmul, _backends.cudnn.conv),
            *(_backends.mkldnn.matmul, _backends.mkldnn.conv),
        )
    ]
else:  # before PyTorch 2.9
    _FULL_PRECISION = [(o, "allow_tf32", False) for o in (_backends.cuda.matmul, _backends.cudnn)]
_REPEATABLE = [(_backends.cudnn, "deterministic", True), (_backends.cudnn, "benchmark", False)]


class _Switches:
    """The first thread in sets them, and the last one out restores them."""

    def __init__(self) -> None:
        self._inside = 0
        self._before: list[tuple[Any, str, Any]] = []

    def __enter__(self) -> None:
        with _LOCK:
            self._inside += 1
            for owner, name, wanted in _FULL_PRECISION + _REPEATABLE * is_deterministic():
                if (found := getattr(owner, name)) != wanted:
                    self._before.append((owner, name, found))
                    setattr(owner, name, wanted)

    def __exit__(self, *error: object) -> None:
        with _LOCK:
            self._inside -= 1
            while self._before and not self._inside:
                setattr(*self._before.pop())


full_precision = _Switches()
"""No TF32 or bfloat16 inside a float32 product."""


@contextmanager
def fixed_order() -> Iterator[None]:
    """Around one kernel only, since with this switch others refuse to run."""
    with _LOCK:
        before = torch.are_deterministic_algorithms_enabled()
        warned = torch.is_deterministic_algorithms_warn_only_enabled()
        # The public setter also imports and reconfigures PyTorch's compiler.
        torch._C._set_deterministic_algorithms(True, warn_only=False)
        try:
            yield
        finally:
            torch._C._set_deterministic_algorithms(before, warn_only=warned)

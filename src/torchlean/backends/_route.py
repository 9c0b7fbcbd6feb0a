"""A profile's choices, made once and bound to code."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from importlib.util import find_spec
from typing import TYPE_CHECKING

import numpy as np

from torchlean._errors import InputError
from torchlean._extras import needs
from torchlean._types import Array
from torchlean.backends._blas import blas_matmul
from torchlean.backends._capsule import Capsule
from torchlean.backends._ieee import run_ieee
from torchlean.backends._native._engine import run_native
from torchlean.backends._native._kernel import Foreign, Kernel
from torchlean.backends._report import announce
from torchlean.backends._selection import Profile
from torchlean.ops._op import OPS, Attributes
from torchlean.storage._scalars import type_name

if TYPE_CHECKING:
    from torchlean.backends._aten._engine import Engine


class Route:
    """If ATen runs any op, it holds the values and calls out for the others."""

    def __init__(self, profile: Profile) -> None:
        self.profile = profile
        self.capsules: dict[str, Capsule] = {}
        for op in OPS:
            with suppress(InputError):  # raised again if the op is ever used
                self.capsules[op] = profile.select(op)
        chosen = self.capsules.items()
        self.foreign: Foreign = tuple((op, code) for op, c in chosen if (code := _bound(c)))
        self.free = {"reshape", "detach"} - dict(self.foreign).keys()
        """Ops that leave a flat buffer as it is."""
        self.aten: Engine | None = None
        if any(capsule.provider == "aten" for _, capsule in chosen):
            hosted = {op: self._on_host(op) for op, c in chosen if c.provider != "aten"}
            self.aten = _engine_class(profile.device)(profile.device, hosted)

    def _on_host(self, op: str) -> Kernel:
        return lambda operands, attributes: run_native(OPS[op], operands, attributes, self.foreign)


@lru_cache(maxsize=32)
def route_of(profile: Profile) -> Route:
    return Route(profile)


def _engine_class(device: str) -> "Callable[[str, dict[str, Kernel]], Engine]":
    if find_spec("torch") is None:
        what = "CUDA is unavailable: it" if device == "cuda" else "the aten provider"
        raise InputError(f"{what} {needs('PyTorch', 'torch')}")
    from torchlean.backends._aten._engine import Engine

    return Engine


def _bound(capsule: Capsule) -> Kernel | None:
    if capsule.provider == "ieee" and not OPS[capsule.op].moves_only:
        return partial(_guarded, capsule, partial(run_ieee, capsule.op))
    kernel = capsule.kernel
    return kernel if kernel in (None, blas_matmul) else partial(_guarded, capsule, kernel)


def _guarded(
    capsule: Capsule, kernel: Kernel, operands: Sequence[Array], attributes: Attributes
) -> Array:
    """Compiled code trusts sizes and reuses buffers, so a user's kernel gets no say in either."""
    announce(capsule)  # it may be running as a part of another op
    op = OPS[capsule.op]
    shape = op.shape([operand.shape for operand in operands], attributes)
    dtype = op.dtype([operand.dtype for operand in operands], attributes)
    views = [operand.view() for operand in operands]
    for view in views:
        view.setflags(write=False)
    result = np.array(kernel(views, attributes), order="C")
    if (result.shape, result.dtype) != (shape, dtype):
        found = f"{result.dtype.name} {list(result.shape)}"
        raise InputError(f"{capsule.name} gave {found}, not {type_name(dtype)} {list(shape)}")
    return result

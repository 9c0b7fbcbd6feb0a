"""Nearest and linear resizing of the axes after the channels."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from torchlean.nn._checks import Sizes, per_axis, require, require_choice, require_positive
from torchlean.nn._module import Module
from torchlean.runtime._functions import tensor
from torchlean.runtime._tensor import Tensor

_RANKS = {"nearest": (1, 2, 3), "linear": (1,), "bilinear": (2,), "trilinear": (3,)}

Factors = float | Sequence[float]


def interpolate(
    input: Any,
    size: Sizes | None = None,
    scale_factor: Factors | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
) -> Tensor:
    """(N, C, …) at a new `size`. `mode` is "nearest", "linear", "bilinear" or "trilinear"."""
    owner, x = "interpolate", tensor(input)
    _require_settings(owner, size, scale_factor, mode)
    lengths = x.shape[2:]
    require(owner, len(lengths) in _RANKS[mode], f"{mode} does not fit shape {list(x.shape)}")
    if size is None:
        given = np.ravel(np.asarray(scale_factor, float))
        require(owner, len(given) in (1, len(lengths)), "give one scale_factor, or one an axis")
        factors = np.broadcast_to(given, len(lengths)).tolist()
        size = [math.floor(n * factor) for n, factor in zip(lengths, factors, strict=True)]
    counts = per_axis(owner, "size", size, len(lengths))
    for axis, (length, count) in enumerate(zip(lengths, counts, strict=True), 2):
        step = length / count if scale_factor is None else 1 / factors[axis - 2]
        if count == length:
            continue
        if mode == "nearest":
            places = np.arange(count, dtype=np.float32) * np.float32(step)
            x = x[(*[slice(None)] * axis, np.minimum(places.astype(int), length - 1))]
        else:
            step = (length - 1) / max(count - 1, 1) if align_corners else step
            start = 0.0 if align_corners else (step - 1) / 2
            x = x._floating()._op("interpolate", axis=axis, rows=count, alpha=step, beta=start)
    return x


def _require_settings(owner: object, size: Any, scale_factor: Any, mode: str) -> None:
    require_choice(owner, _RANKS, mode=mode)
    require(owner, (size is None) != (scale_factor is None), "give either size or scale_factor")
    for factor in () if scale_factor is None else np.ravel(scale_factor).tolist():
        require_positive(owner, scale_factor=factor)


class Upsample(Module):
    """`functional.interpolate`."""

    def __init__(
        self,
        size: Sizes | None = None,
        scale_factor: Factors | None = None,
        mode: str = "nearest",
        align_corners: bool | None = None,
    ) -> None:
        _require_settings(self, size, scale_factor, mode)
        self.size, self.scale_factor = size, scale_factor
        self.mode, self.align_corners = mode, align_corners

    def forward(self, input: Tensor) -> Tensor:
        return interpolate(input, self.size, self.scale_factor, self.mode, self.align_corners)

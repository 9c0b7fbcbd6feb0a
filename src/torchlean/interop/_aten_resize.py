"""PyTorch's nearest, linear and cubic resizing, one axis after another."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch

from torchlean._errors import InputError
from torchlean._types import Array
from torchlean.interop import _aten_kernels as kernels
from torchlean.runtime._functions import tensor
from torchlean.runtime._tensor import Tensor

_CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}
_TELLING_CHANNELS = 4  # more make no difference to PyTorch's choice of a kernel


def _samples(x: Tensor, axis: int, positions: Array) -> Tensor:
    return x[(*[slice(None)] * axis, np.minimum(positions.astype(int), x.shape[axis] - 1))]


def _nearest(op: Any, x: Tensor, size: Any, factors: Any) -> Tensor:
    """PyTorch's kernels differ in their shortcuts, so it is asked which elements it takes."""
    result = x
    for axis in range(2, x.ndim):
        picks = _picks(lambda probe: op(probe, size, factors), x, axis)
        if picks.tolist() != list(range(x.shape[axis])):
            result = _samples(result, axis, picks)
    return result


def _nearest_exact(op: Any, x: Tensor, size: Any, factors: Any) -> Tensor:
    picks = (_picks(lambda probe: op(probe, size, factors), x, axis) for axis in range(2, x.ndim))
    return x[(slice(None), slice(None), *map(tensor, np.ix_(*picks)))]


def _picks(resize: Callable[[torch.Tensor], torch.Tensor], x: Tensor, axis: int) -> Array:
    dtype = torch.float64 if x.dtype == np.float64 else torch.float32
    places = torch.arange(x.shape[axis], dtype=dtype).reshape(-1, *[1] * (x.ndim - axis - 1))
    probe = places.expand(1, min(x.shape[1], _TELLING_CHANNELS), *x.shape[2:])
    line = tuple(slice(None) if at == axis else 0 for at in range(x.ndim))
    layouts = torch.contiguous_format, _CHANNELS_LAST.get(x.ndim, torch.contiguous_format)
    one, other = (resize(probe.contiguous(memory_format=form))[line] for form in layouts)
    if not torch.equal(one, other):
        raise InputError(
            "which element is nearest depends on the input's layout in memory; "
            "give size instead of scale_factor"
        )
    return one.numpy().astype(np.int64)


def _linear(x: Tensor, size: Any, align_corners: bool, factors: Any) -> Tensor:
    result = x
    for axis, length in enumerate(x.shape[2:], 2):
        count = int(length * factors[axis - 2]) if size is None else size[axis - 2]
        spacing = 1 / factors[axis - 2] if size is None else length / count
        if count != length:
            centres = np.maximum((np.arange(count) + 0.5) * spacing - 0.5, 0)
            positions = np.linspace(0, length - 1, count) if align_corners else centres
            share = (positions % 1).reshape(-1, *[1] * (x.ndim - axis - 1))
            before, after = (_samples(result, axis, positions + step) for step in (0, 1))
            result = before * (1 - share) + after * share
    return x if result is x else kernels.interpolation(result, x)


def _cubic(x: Tensor, size: Any, align_corners: bool, factors: Any) -> Tensor:
    for axis, length in enumerate(x.shape[2:], 2):
        count = int(length * factors[axis - 2]) if size is None else size[axis - 2]
        step = 1 / factors[axis - 2] if size is None else length / count
        start = 0.0 if align_corners else (step - 1) / 2
        step = (length - 1) / max(count - 1, 1) if align_corners else step
        x = x._op(
            "interpolate_cubically", axis=axis, rows=count, alpha=step, beta=start, slope=-0.75
        )
    return x


RESIZING: dict[str, Callable[..., Any]] = {
    **{
        f"{kind}{rank}d.vec": partial(entry, getattr(torch.ops.aten, f"{kind}{rank}d").vec)
        for kind, entry in (
            ("upsample_nearest", _nearest),
            ("_upsample_nearest_exact", _nearest_exact),
        )
        for rank in (1, 2, 3)
    },
    **{f"upsample_{kind}.vec": _linear for kind in ("linear1d", "bilinear2d", "trilinear3d")},
    "upsample_bicubic2d.vec": _cubic,
}

"""Reading ONNX's Resize and Upsample, one axis after another.

The envelope of the first axis is wide enough for weights that mix all the axes at once.
"""

import math
from collections.abc import Iterable
from fractions import Fraction

import numpy as np

from torchlean._errors import InputError
from torchlean._limits import MAX_RESIZED
from torchlean._meter import ticking
from torchlean._types import Array
from torchlean.formats._onnx_call import Call
from torchlean.ops._shapes import normal_axis
from torchlean.ops._signature import require_shape

_HALF = Fraction(1, 2)
_NEAREST = {
    "floor": math.floor,
    "ceil": math.ceil,
    "round_prefer_floor": lambda place: math.ceil(place - _HALF),
    "round_prefer_ceil": lambda place: math.floor(place + _HALF),
}


def read_resize(call: Call) -> int:
    mode, old = call.text("mode", "nearest"), call.opset < 11
    if mode not in ("nearest", "linear", "cubic")[: 3 - old]:
        raise InputError(f"mode = {mode} is not supported")
    for name in ("antialias", "exclude_outside")[: 1 + (mode == "cubic")]:
        if call.attributes.get(name):
            raise InputError(f"{name} is not supported")
    if call.text("keep_aspect_ratio_policy", "stretch") != "stretch":
        raise InputError("keep_aspect_ratio_policy is not supported")
    layout = "asymmetric" if old else call.text("coordinate_transformation_mode", "half_pixel")
    x, targets = call.symbol(), _targets(call, old)
    for axis, (size, scale) in targets.items():
        before = x.shape[axis]
        require_shape((*x.shape[:axis], size, *x.shape[axis + 1 :]))
        if (size, scale) == (before, 1):
            continue
        if size > MAX_RESIZED:
            raise InputError(f"it resizes an axis to {size:,}, and the limit is {MAX_RESIZED:,}")
        alpha, beta = _line(layout, before, size, scale)
        if mode != "nearest":
            _require_one_reading(call, targets, layout, axis, moves=before > 1)
            line = {"axis": axis, "rows": size, "alpha": float(alpha), "beta": float(beta)}
            cubic = {"slope": call.number("cubic_coeff_a", -0.75)} if mode == "cubic" else {}
            x = x._op("interpolate_cubically" if cubic else "interpolate", **line, **cubic)
            continue
        rule = (
            ("floor" if scale > 1 else "ceil")
            if old
            else call.text("nearest_mode", "round_prefer_floor")
        )
        if rule not in _NEAREST:
            raise InputError(f"nearest_mode = {rule} is not supported")
        picks = _picks(rule, (alpha * i + beta for i in range(size)), before)
        rounded = _float32_places(layout, before, size, scale).tolist()
        if picks != _picks(rule, map(Fraction, rounded), before):
            raise InputError("which element is nearest depends on how a runtime rounds the scale")
        _require_one_reading(call, targets, layout, axis, moves=picks != list(range(before)))
        x = x._op("take", axis=axis, indices=tuple(picks), index_shape=(size,))
    return x.index


def _picks(rule: str, places: Iterable[Fraction], length: int) -> list[int]:
    return [min(max(_NEAREST[rule](place), 0), length - 1) for place in ticking(places)]


def _require_one_reading(
    call: Call, targets: dict[int, tuple[int, Fraction]], layout: str, axis: int, moves: bool
) -> None:
    """`moves` says whether, by ONNX's formula, the axis comes out other than it went in."""
    shape, (size, scale) = call.shape(), targets[axis]
    if layout == "align_corners":
        # ONNX's formula takes the length before it is cut to a whole number.
        is_open = (
            shape[axis] > 1 and size > 1 and np.float32(shape[axis]) * np.float32(scale) != size
        )
        cause = "with align_corners, a scale that gives no whole length"
    else:
        is_open = moves and all(shape[at] == length for at, (length, _) in targets.items())
        cause = "a scale other than 1 that leaves the shape as it is"
    if is_open and not call.has(3):
        raise InputError(f"runtimes differ on {cause}; give the sizes instead of the scales")


def _targets(call: Call, old: bool) -> dict[int, tuple[int, Fraction]]:
    """For each axis, its new size and its scale."""
    shape, at = call.shape(), 1 if old else 2
    axes = [
        normal_axis(axis, len(shape)) for axis in call.attributes.get("axes", range(len(shape)))
    ]
    if call.has(3):
        pairs = zip(axes, call.integers(3, "sizes"), strict=True)
        return {axis: (size, Fraction(size, shape[axis])) for axis, size in pairs}
    scales = np.float32(call.value(at) if call.has(at) else call.attribute("scales"))
    return {
        axis: (int(np.float32(shape[axis]) * scale), Fraction(float(scale)))
        for axis, scale in zip(axes, np.ravel(scales), strict=True)
    }


def _line(layout: str, before: int, size: int, scale: Fraction) -> tuple[Fraction, Fraction]:
    """Element i comes from place alpha·i + beta."""
    if layout == "align_corners":
        return Fraction(before - 1, max(size - 1, 1)), Fraction(0)
    if layout == "asymmetric" or (layout == "pytorch_half_pixel" and size == 1):
        return 1 / scale, Fraction(0)
    if layout in ("half_pixel", "pytorch_half_pixel"):
        return 1 / scale, _HALF / scale - _HALF
    raise InputError(f"coordinate_transformation_mode = {layout} is not supported")


def _float32_places(layout: str, before: int, size: int, scale: Fraction) -> Array:
    steps, factor = np.arange(size, dtype=np.float32), np.float32(scale)
    if layout == "align_corners":
        return steps * (before - 1) / max(size - 1, 1)
    return (
        steps / factor
        if not _line(layout, before, size, scale)[1]
        else (steps + 0.5) / factor - 0.5
    )

"""Sliding windows, from which convolution and pooling are made.

Attributes hold one entry for each of the last, spatial, axes: `kernel`, `stride`, `dilation`, and
`padding` as pairs of before and after.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from torchlean._errors import InputError
from torchlean._limits import MAX_SIZE
from torchlean._types import Array, Shape
from torchlean.ops._layout import Layout
from torchlean.ops._op import Attributes, Operand, Summing, Use
from torchlean.ops._shapes import numbered
from torchlean.ops._signature import are_positives, each, is_natural, record
from torchlean.ops._value import V

STEPS = {"stride": are_positives, "dilation": are_positives}
GEOMETRY = {**STEPS, "padding": each(record(is_natural, is_natural))}


class Windows(Layout):
    """(…, *size) to (…, *kernel, *positions)."""

    name = "windows"
    attributes = {"kernel": are_positives, **STEPS}

    def shape(self, shapes: Sequence[Shape], attributes: Attributes) -> Shape:
        (shape,), kernel = shapes, attributes["kernel"]
        return (*shape[: -len(kernel)], *kernel, *positions(shape, kernel, attributes))

    def evaluate(self, operands: Sequence[Array], attributes: Attributes) -> Array:
        (x,), rank = operands, len(attributes["kernel"])
        spatial = tuple(range(x.ndim - rank, x.ndim))
        spans = _spans(attributes["kernel"], attributes["dilation"])
        every = sliding_window_view(x, spans, spatial)
        steps = (slice(None, None, n) for n in (*attributes["stride"], *attributes["dilation"]))
        key: Any = (..., *steps)
        return np.moveaxis(np.asarray(every[key]), range(-rank, 0), spatial)

    def vjp(self, use: Use[V], position: int, cotangent: V) -> V:
        size = use.operands[0].shape[-len(use.attributes["kernel"]) :]
        return cotangent._op("overlap_add", size=size, **_steps(use.attributes))

    def fits(self, shapes: Sequence[Shape], attributes: Attributes) -> bool:
        return has_windows(shapes[0], attributes)


class OverlapAdd(Summing):
    """The transpose of `windows`: from zero, add each kernel offset in row-major order."""

    name = "overlap_add"
    attributes = {"size": are_positives, **STEPS}

    def shape(self, shapes: Sequence[Shape], attributes: Attributes) -> Shape:
        return (*shapes[0][: -2 * len(attributes["size"])], *attributes["size"])

    def evaluate(self, operands: Sequence[Array], attributes: Attributes) -> Array:
        (x,) = operands
        total = np.zeros(self.shape([x.shape], attributes), x.dtype)
        for offset, slices in offsets(x.shape, attributes):
            total[slices] += x[offset]
        return total

    def vjp(self, use: Use[V], position: int, cotangent: V) -> V:
        rank = len(use.attributes["size"])
        kernel = use.operands[0].shape[-2 * rank : -rank]
        return cotangent._op("windows", kernel=kernel, **_steps(use.attributes))

    def fits(self, shapes: Sequence[Shape], attributes: Attributes) -> bool:
        (shape,) = shapes
        if not has_windows(shape, attributes) or len(shape) < 2 * len(attributes["size"]):
            return False
        source = self.shape(shapes, attributes)
        return shape == Windows().shape([source], self._with_kernel(shape, attributes))

    def destinations(
        self, operands: Sequence[Operand], attributes: Attributes, shape: Shape
    ) -> Array:
        geometry = self._with_kernel(operands[0].shape, attributes)
        return Windows().evaluate([numbered(shape)], geometry)

    def _with_kernel(self, windows: Shape, attributes: Attributes) -> Attributes:
        rank = len(attributes["size"])
        return {**attributes, "kernel": windows[-2 * rank : -rank]}


def has_windows(shape: Shape, attributes: Attributes) -> bool:
    """Whether the attributes agree on the spatial axes, and a tensor of this shape has them."""
    rank = len(attributes["stride"])
    listed = [attributes[n] for n in ("kernel", "dilation", "padding", "size") if n in attributes]
    if not 0 < rank <= len(shape) or any(len(item) != rank for item in listed):
        return False
    return math.prod(_padded_size(attributes.get("size", shape[-rank:]), attributes)) <= MAX_SIZE


def offsets(shape: Shape, attributes: Attributes) -> Iterator[tuple[Any, Any]]:
    """For each kernel offset: its index into windows of this shape, and into their source."""
    rank = len(attributes["stride"])
    axes = list(zip(shape[-rank:], attributes["stride"], attributes["dilation"], strict=True))
    for at in itertools.product(*map(range, shape[-2 * rank : -rank])):
        source = (slice(k * d, k * d + n * s, s) for k, (n, s, d) in zip(at, axes, strict=True))
        yield (..., *at, *[slice(None)] * rank), (..., *source)


def positions(shape: Shape, kernel: Shape, attributes: Attributes) -> Shape:
    """How many windows fit along each spatial axis."""
    sizes = _padded_size(shape[-len(kernel) :], attributes)
    spans = _spans(kernel, attributes["dilation"])
    if len(shape) < len(kernel) or any(a < b for a, b in zip(sizes, spans, strict=True)):
        raise InputError(f"a kernel of shape {list(kernel)} does not fit shape {list(shape)}")
    steps = zip(sizes, spans, attributes["stride"], strict=True)
    return tuple((size - span) // stride + 1 for size, span, stride in steps)


def unfold(x: V, kernel: Shape, attributes: Attributes, fill: float = 0) -> V:
    padded = x._padded(attributes["padding"], fill)
    return padded._op("windows", kernel=kernel, **_steps(attributes))


def fold(windows: V, size: Shape, attributes: Attributes) -> V:
    """The transpose of `unfold`."""
    padded = windows._op("overlap_add", size=_padded_size(size, attributes), **_steps(attributes))
    inner = (slice(a, a + n) for n, (a, _) in zip(size, attributes["padding"], strict=True))
    return padded[(..., *inner)]


def _steps(attributes: Attributes) -> dict[str, Any]:
    return {"stride": attributes["stride"], "dilation": attributes["dilation"]}


def _spans(kernel: Shape, dilation: Shape) -> Shape:
    return tuple((size - 1) * step + 1 for size, step in zip(kernel, dilation, strict=True))


def _padded_size(size: Shape, attributes: Attributes) -> Shape:
    padding = attributes.get("padding", [(0, 0)] * len(size))
    return tuple(n + before + after for n, (before, after) in zip(size, padding, strict=False))

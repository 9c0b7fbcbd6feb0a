"""A convolution with constant weights, as a linear map that is never spelled out as a matrix.

Rows go along the last axis inside, so that NumPy's inner loops are long however small the image.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from torchlean._errors import InputError
from torchlean._meter import reserve, ticking
from torchlean._types import Array, Shape
from torchlean.ops._kind import Kind
from torchlean.ops._op import Attributes, Op, Operand
from torchlean.ops._shapes import numbered
from torchlean.relaxation._affine import Affine, Bias
from torchlean.relaxation._maps import LinearMap, broadcast_map
from torchlean.relaxation._rule import Rule

_BLOCK_BYTES = 2**20  # of windows at a time, which then stay in the cache
_LEAST_ROWS = 32
_LEAST_IN_LINES = 8  # where NumPy's inner loops run along a line of the image too


class Axis(NamedTuple):
    """Tap k at position p reads pixel p·stride + k·dilation − before, which is 0 outside."""

    pixels: int
    positions: int
    taps: int
    stride: int
    dilation: int
    before: int

    def reach(self, first: int, last: int) -> tuple[int, int]:
        """The pixels, in or out of the image, that positions first to last − 1 read."""
        end = (last - 1) * self.stride + (self.taps - 1) * self.dilation + 1
        return first * self.stride - self.before, end - self.before

    def lines(self, by_tap: bool) -> Iterator[tuple[Any, Any, slice]]:
        """Pairs of taps and positions, one of the two a slice, with the pixels that they read."""
        counts, steps = (self.taps, self.positions), (self.dilation, self.stride)
        (outer, inner), (jump, step) = (pair if by_tap else pair[::-1] for pair in (counts, steps))
        for index in range(outer):
            origin = index * jump - self.before
            first, last = max(-(origin // step), 0), min(-((origin - self.pixels) // step), inner)
            if first < last:
                pixels = slice(origin + first * step, origin + (last - 1) * step + 1, step)
                span = slice(first, last)
                yield (index, span, pixels) if by_tap else (span, index, pixels)


@dataclass(frozen=True, eq=False, kw_only=True)
class Convolution(LinearMap):
    """`weights` are (groups, filters of a group, channels of a group · taps)."""

    batch: int
    axes: tuple[Axis, ...]
    transposed: bool = False
    """The map goes from the filters' side to the image's."""

    is_dot = is_local = True

    @cached_property
    def _image(self) -> Shape:
        groups, _, depth = self.weights.shape
        channels = groups * depth // math.prod(axis.taps for axis in self.axes)
        return (self.batch, channels, *(axis.pixels for axis in self.axes))

    @cached_property
    def _filtered(self) -> Shape:
        filters = self.weights.shape[0] * self.weights.shape[1]
        return (self.batch, filters, *(axis.positions for axis in self.axes))

    @cached_property
    def _windows(self) -> Shape:
        return (*self._image[:2], *(axis.taps for axis in self.axes), *self._filtered[2:])

    @cached_property
    def _copies(self) -> list[tuple[Any, Any]]:
        """Matching parts of the windows and of the image: as few as can be."""
        by_tap = math.prod(axis.taps for axis in self.axes) <= math.prod(self._filtered[2:])
        lines = (list(axis.lines(by_tap)) for axis in self.axes)
        parts = (zip(*choice, strict=True) for choice in itertools.product(*lines))
        both = slice(None), slice(None)
        return [((*both, *taps, *at), (*both, *pixels)) for taps, at, pixels in parts]

    @property
    def extra_terms(self) -> int:
        return int(self.weights[0].size)

    def apply(self, inputs: Array, weights: Array) -> Array:
        return self._in_blocks(self.transposed, inputs, weights)

    def transpose(self, coefficients: Array) -> Array:
        return self._in_blocks(not self.transposed, coefficients, self.weights)

    def _in_blocks(self, to_image: bool, rows: Array, weights: Array) -> Array:
        least = _LEAST_IN_LINES if self.axes[-1].stride == 1 else _LEAST_ROWS
        size = max(_BLOCK_BYTES // (math.prod(self._windows) * rows.itemsize), least)
        size = size if isinstance(rows, np.ndarray) else len(rows)  # a GPU wants all at once
        shape, direction = (
            (self._image, self._spread) if to_image else (self._filtered, self._gather)
        )
        result = np.empty((len(rows), math.prod(shape)), rows.dtype, like=rows)
        for first in ticking(range(0, len(rows), size)):
            reserve(min(size, len(rows)) * math.prod(self._windows) * rows.itemsize)
            block = rows[first : first + size].T.copy()
            result[first : first + size] = direction(block, weights).reshape(-1, block.shape[1]).T
        return result

    def _gather(self, block: Array, weights: Array) -> Array:
        image = block.reshape(*self._image, -1)
        windows = np.zeros((*self._windows, block.shape[1]), block.dtype, like=block)
        for part, pixels in self._copies:
            windows[part] = image[pixels]
        filtered: Array = weights @ windows.reshape(self.batch, len(weights), weights.shape[2], -1)
        return filtered

    def _spread(self, block: Array, weights: Array) -> Array:
        grouped = block.reshape(self.batch, *weights.shape[:2], -1)
        # BLAS is slow at products of one term.
        products = weights.mT * grouped if weights.shape[1] == 1 else weights.mT @ grouped
        windows = products.reshape(*self._windows, -1)
        image = np.zeros((*self._image, block.shape[1]), block.dtype, like=block)
        for part, pixels in self._copies:
            image[pixels] += windows[part]
        return image

    def restricted(self, outputs: Array) -> tuple[LinearMap, Array, Array] | None:
        if self.transposed:
            return self._restricted_to_pixels(outputs)
        positions = _bounding_box(outputs, self._filtered)
        pixels = [axis.reach(*span) for axis, span in zip(self.axes, positions, strict=True)]
        return self._cropped(pixels, positions)

    def _restricted_to_pixels(self, outputs: Array) -> tuple[LinearMap, Array, Array] | None:
        pixels, positions = _bounding_box(outputs, self._image), []
        for axis, (low, high) in zip(self.axes, pixels, strict=True):
            start, end = axis.reach(0, 1)
            positions.append(
                ((low - end) // axis.stride + 1, (high - 1 - start) // axis.stride + 1)
            )
        cropped = self._cropped(pixels, positions)
        return cropped and (cropped[0], cropped[2], cropped[1])

    def _cropped(
        self, pixels: list[tuple[int, int]], positions: list[tuple[int, int]]
    ) -> tuple[LinearMap, Array, Array] | None:
        """The map between these spans, its elements on the filters' side, and on the image's."""
        axes, image, filtered = [], numbered(self._image), numbered(self._filtered)
        for number, (axis, span, (first, last)) in enumerate(
            zip(self.axes, pixels, positions, strict=True)
        ):
            low, high = max(span[0], 0), min(span[1], axis.pixels)
            first, last = max(first, 0), min(last, axis.positions)
            if low >= high or first >= last:
                return None
            before = axis.before + low - first * axis.stride
            axes.append(axis._replace(pixels=high - low, positions=last - first, before=before))
            image = image.take(range(low, high), number + 2)
            filtered = filtered.take(range(first, last), number + 2)
        return replace(self, axes=tuple(axes)), filtered.ravel(), image.ravel()


def _bounding_box(elements: Array, shape: Shape) -> list[tuple[int, int]]:
    places = np.unravel_index(elements, shape)[2:]
    return [(int(place.min()), int(place.max()) + 1) for place in places]


def axes_of(image: Shape, filtered: Shape, kernel: Shape, attributes: Any) -> tuple[Axis, ...]:
    rank, before = len(kernel), [pair[0] for pair in attributes["padding"]]
    steps = attributes["stride"], attributes["dilation"]
    return tuple(map(Axis, image[-rank:], filtered[-rank:], kernel, *steps, before))


def convolution(
    op: Op, operands: Sequence[Operand], attributes: Attributes, shape: Shape, dtype: np.dtype
) -> Rule:
    transposed = op.bounded_as is Kind.TRANSPOSED_CONVOLUTION
    x, weight, *bias = operands
    if weight.constant is None or x.constant is not None:
        raise InputError("computed weights are not supported")
    sides = (shape, x.shape) if transposed else (x.shape, shape)
    part = Convolution(
        weights=weight.constant.reshape(attributes["groups"], -1, math.prod(weight.shape[1:])),
        roundings=1,
        batch=shape[0],
        axes=axes_of(*sides, weight.shape[2:], attributes),
        transposed=transposed,
    )
    parts: list[LinearMap] = [part]
    biases, channels = [], (shape[1], *[1] * (len(shape) - 2))
    for term in bias:
        if term.constant is None:
            parts.append(broadcast_map(channels, shape, np.ones((), dtype), 0))
        else:
            biases.append(Bias(np.broadcast_to(term.constant.reshape(channels), shape).ravel()))
    return Affine(parts, biases, math.prod(shape), dtype)


def window_mean(
    op: Op, operands: Sequence[Operand], attributes: Attributes, shape: Shape, dtype: np.dtype
) -> Rule:
    kernel = attributes["kernel"]
    planes, taps = math.prod(shape[: -len(kernel)]), math.prod(kernel)
    part = Convolution(
        weights=np.full((planes, 1, taps), 1 / taps, dtype),
        roundings=2,
        factor=1 / taps,
        batch=1,
        axes=axes_of(operands[0].shape, shape, kernel, attributes),
    )
    return Affine([part], [], math.prod(shape), dtype)

"""The terms of a linear map, output by output. The theorem trusts this."""

import itertools
import math
from typing import NamedTuple, Self

import numpy as np

from torchlean._meter import reserve, ticking
from torchlean._types import Array
from torchlean.lean._words import outside
from torchlean.ops._shapes import numbered
from torchlean.relaxation._convolution import Axis, Convolution
from torchlean.relaxation._linear_map import LinearMap
from torchlean.relaxation._maps import Collect, Pick, Product


class Stencils(NamedTuple):
    """Output i is Σ weights[k]·input[origins[i] + offsets[k]], over the k of stencil chosen[i].

    Those are the next `sizes[chosen[i]]` after the earlier stencils', and their offsets rise.
    """

    sizes: Array
    offsets: Array
    weights: Array
    chosen: Array
    origins: Array

    @classmethod
    def single(cls, weights: Array, origins: Array) -> Self:
        distinct, chosen = np.unique(weights, return_inverse=True)
        ones = np.ones(len(distinct), int)
        return cls(ones, 0 * ones, distinct, chosen, origins)

    def without_zeros(self) -> Self:
        kept = self.weights != 0
        owner = np.arange(len(self.sizes)).repeat(self.sizes)
        sizes = np.bincount(owner[kept], minlength=len(self.sizes))
        return self._replace(sizes=sizes, offsets=self.offsets[kept], weights=self.weights[kept])


def stencils(part: LinearMap) -> Stencils:
    reserve(64 * part.weights.size)
    if isinstance(part, Pick):
        return Stencils.single(part.weights, part.index)
    if isinstance(part, Collect):
        order = np.argsort(part.index, kind="stable")
        return _rows(
            np.bincount(part.index, minlength=part.output_size), order, part.weights[order]
        )
    if isinstance(part, Product):
        return _of_product(part)
    if isinstance(part, Convolution):
        return _of_convolution(part)
    from torchlean.relaxation._sparse import Sparse  # loads SciPy

    if isinstance(part, Sparse):
        return _rows(np.diff(part.starts), part.index, part.weights)
    raise outside(f"the linear map {type(part).__name__}")


def _rows(sizes: Array, inputs: Array, weights: Array) -> Stencils:
    return Stencils(sizes, inputs, weights, np.arange(len(sizes)), np.zeros(len(sizes), int))


def _of_product(part: Product) -> Stencils:
    *batch, rows, terms = part.input_shape
    places = numbered((*batch, terms, rows)).mT if part.swap_input else numbered(part.input_shape)
    columns = numbered((*part.weights.shape[:-2], 1, part.weights.shape[-1]))
    chosen, origins = (
        (table.mT if part.swap_output else table).ravel()
        for table in np.broadcast_arrays(columns, places[..., :1])
    )
    offsets = np.tile(np.arange(terms) * (rows if part.swap_input else 1), columns.size)
    return Stencils(np.full(columns.size, terms), offsets, part.weights.mT.ravel(), chosen, origins)


class _Reads(NamedTuple):
    """What the outputs along one axis read of it."""

    patterns: list[tuple[Array, Array]]
    """The taps, and how far each one's input is from the first."""
    pattern: Array
    first: Array
    inputs: int


def _reads(axis: Axis, transposed: bool) -> _Reads:
    position, tap = np.indices((axis.positions, axis.taps)).reshape(2, -1)
    pixel = position * axis.stride + tap * axis.dilation - axis.before
    inside = (pixel >= 0) & (pixel < axis.pixels)
    outputs, inputs = (pixel, position) if transposed else (position, pixel)
    counts = (axis.pixels, axis.positions)[:: 1 if transposed else -1]
    found: list[list[tuple[int, int]]] = [[] for _ in range(counts[0])]
    for output, *read in np.stack([outputs, inputs, tap], 1)[inside].tolist():
        found[output].append((read[0], read[1]))  # by rising input, in either direction
    first = [reads[0][0] if reads else 0 for reads in found]
    numbers: dict[tuple[tuple[int, int], ...], int] = {}
    pattern = [
        numbers.setdefault(tuple((own, read - start) for read, own in reads), len(numbers))
        for reads, start in zip(found, first, strict=True)
    ]
    tables = (np.array(pairs, int).reshape(-1, 2) for pairs in numbers)
    return _Reads(
        [(t[:, 0], t[:, 1]) for t in tables], np.array(pattern), np.array(first), counts[1]
    )


def _of_convolution(part: Convolution) -> Stencils:
    """One stencil for each output channel, and each way in which a window meets the border."""
    reads = [_reads(axis, part.transposed) for axis in part.axes]
    groups, filters, _ = part.weights.shape
    kernel = part.weights.reshape(groups, filters, -1, *(axis.taps for axis in part.axes))
    kernel = kernel.swapaxes(1, 2) if part.transposed else kernel
    made, depth = kernel.shape[1:3]
    places = numbered((depth, *(axis.inputs for axis in reads)))
    sizes, offsets, weights = [], [], []
    for combination in ticking(itertools.product(*(axis.patterns for axis in reads))):
        taps, distances = zip(*combination, strict=True)
        reserve(64 * kernel.size)
        window = places[:, *np.ix_(*distances)].ravel()
        sizes.append(np.full(groups * made, len(window)))
        offsets.append(np.tile(window, groups * made))
        weights.append(kernel[:, :, :, *np.ix_(*taps)].ravel())
    combinations = numbered(tuple(len(axis.patterns) for axis in reads))
    pattern = combinations[np.ix_(*(axis.pattern for axis in reads))].ravel()
    corner = places[0][np.ix_(*(axis.first for axis in reads))].ravel()
    chosen = pattern * (groups * made) + numbered((1, groups, made, 1))
    origins = corner + math.prod(places.shape) * numbered((part.batch, groups, 1, 1))
    chosen, origins = (table.ravel() for table in np.broadcast_arrays(chosen, origins))
    return Stencils(
        np.concatenate(sizes), np.concatenate(offsets), np.concatenate(weights), chosen, origins
    )

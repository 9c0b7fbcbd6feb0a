"""Operands at which arithmetic is likeliest to go wrong."""

import itertools

import numpy as np

from torchlean._types import Array
from torchlean.floats._rounding import BINARY32, Dyadic, Format


def edges(form: Format) -> list[int]:
    """The bits of zeros, infinities, NaNs, and the numbers around each change of spacing."""
    exponents = (form.min_exponent, form.min_exponent + form.fraction_bits, -form.precision)
    powers = (*exponents, -1, 0, 1, form.fraction_bits, form.max_exponent - 1, form.max_exponent)
    centres = [form.round(Dyadic(False, 1, exponent), "nearest-even")[0] for exponent in powers]
    near = {max(centre + step, 0) for centre in centres for step in (-1, 0, 1)}
    return [bits | sign for bits in sorted({*near, form.nan}) for sign in (0, form.sign)]


def operands(arity: int, count: int, random: np.random.Generator) -> list[Array]:
    """Float32 columns: all combinations of the edges, then `count` random rows.

    Most of the random numbers have long runs of equal bits, so that ties and carries are common.
    Rows are related, so that sums cancel and products land at the ends of the range.
    """
    grid = np.array(list(itertools.product(edges(BINARY32), repeat=arity)), np.uint32)
    columns = [_numbers(count, random)]
    for _ in range(1, arity):
        columns.append(_related(columns, _numbers(count, random), random))
    return [np.append(e, c).view(np.float32) for e, c in zip(grid.T, columns, strict=True)]


def _numbers(count: int, random: np.random.Generator) -> Array:
    def either(one: Array, other: Array) -> Array:
        return np.where(random.random(count) < 0.5, one, other)

    runs = np.bitwise_xor.reduce((1 << random.integers(0, 24, (3, count))) - 1)
    noise = random.integers(0, 2**23, count)
    fraction = either(runs, either(noise, noise & -(1 << random.integers(8, 24, count))))
    extreme = (random.choice([0, 127], count) + random.integers(-26, 27, count)) % 256
    exponent = either(random.integers(0, 256, count), either(extreme, np.array(127)))
    exponent[random.random(count) < 0.1] = 0
    bits = random.integers(0, 2, count) << 31 | exponent << 23 | fraction
    return np.asarray(bits, np.uint32)


def _related(earlier: list[Array], fresh: Array, random: np.random.Generator) -> Array:
    count = len(fresh)
    with np.errstate(all="ignore"):
        values = [column.view(np.float32) for column in earlier]
        anchor = np.multiply.reduce(values)
        ends = random.choice(np.array([2.0**-149, 2.0**-126, 2.0**128]), count)
        targets = [-anchor, (ends / anchor).astype(np.float32), (anchor / ends).astype(np.float32)]
    nudge = random.integers(-2, 3, count).astype(np.uint32)
    near = [target.view(np.uint32) + nudge for target in targets]
    gap = (random.integers(-26, 27, count) << 23).astype(np.uint32)
    overlapping = (anchor.view(np.uint32) + gap) & 0x7F800000 | fresh & 0x807FFFFF
    choices = [fresh, fresh, overlapping, overlapping, *near]
    return np.asarray(np.choose(random.integers(0, len(choices), count), choices))

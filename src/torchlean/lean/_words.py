"""Numbers as the 64-bit words that lean/Checker/Words.lean reads."""

import struct
from collections.abc import Iterable
from fractions import Fraction

import numpy as np
from numpy.typing import ArrayLike

from torchlean._errors import InputError
from torchlean._meter import ticking
from torchlean._types import Array


def outside(what: str) -> InputError:
    return InputError(f"the Lean checker's theorem does not cover {what}")


def nats(*values: ArrayLike) -> bytes:
    return b"".join(np.asarray(value, "<u8").tobytes() for value in values)


def floats(*values: ArrayLike) -> bytes:
    return b"".join(np.asarray(value, "<f8").tobytes() for value in values)


def bits(values: Array) -> Array:
    return values.astype("<f8").view("<i8")


def listed(items: Iterable[bytes]) -> bytes:
    found = list(ticking(items))
    return b"".join([struct.pack("<Q", len(found)), *found])


def rational(number: Fraction) -> bytes:
    words = [struct.pack("<Q", number < 0)]
    for natural in (abs(number.numerator), number.denominator):
        count = -(-natural.bit_length() // 64)
        words += [struct.pack("<Q", count), natural.to_bytes(8 * count, "little")]
    return b"".join(words)


def interleaved(*runs: tuple[Array, Array | int]) -> tuple[Array, Array]:
    """Each is some words, and how many of them belong to each record. So is the result."""
    records = max(np.size(counts) if np.ndim(counts) else len(w) // counts for w, counts in runs)
    lengths = [np.broadcast_to(counts, records).astype(np.int64) for _, counts in runs]
    total = np.sum(lengths, 0)
    joined, places = np.empty(total.sum(), "<i8"), np.cumsum(total) - total
    for (words, _), counts in zip(runs, lengths, strict=True):
        joined[np.arange(len(words)) + (places - np.cumsum(counts) + counts).repeat(counts)] = words
        places = places + counts
    return joined, total

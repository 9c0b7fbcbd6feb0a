"""A convolution in machine code, for the search's float32. The checker computes in float64.

Rows lie across the lanes of vectors. A table lists, for each place of the result, the places that
it reads and the tap that each is read with, so one kernel serves any geometry, either way.
"""

import ctypes
from collections.abc import Callable
from functools import cache

import numpy as np

from torchlean._llvm import Function, address_of, host
from torchlean._types import Array

_CHANNELS_AT_ONCE = 8


def lanes() -> int:
    return host().vector_bytes // 4


class Stencil:
    """`reads[place, tap]` is the place that is read, among `places`, or −1."""

    def __init__(self, reads: Array, places: int, weights: Array) -> None:
        """`weights` are (groups, taps, channels read, channels made)."""
        groups, taps, self._depth, self._made = weights.shape
        self._width = min(self._made, _CHANNELS_AT_ONCE)
        blocks = -(-self._made // self._width)
        padded = np.zeros((groups, taps, self._depth, blocks * self._width), np.float32)
        padded[..., : self._made] = weights
        shaped = padded.reshape(groups, taps, self._depth, blocks, self._width)
        self._weights = np.ascontiguousarray(shaped.transpose(0, 3, 1, 2, 4))
        place, tap = np.nonzero(reads >= 0)
        self._pairs = np.stack([reads[place, tap], tap * self._depth * self._width], 1).astype("i8")
        self._starts = np.searchsorted(place, np.arange(len(reads) + 1)).astype(np.int64)
        self._places = places

    def __call__(self, rows: Array) -> Array:
        """From (rows, batch · channels read · places) to (rows, batch · channels made · places)."""
        groups, blocks = self._weights.shape[:2]
        count, size = len(self._starts) - 1, rows.shape[1]
        planes = size // (self._depth * self._places)
        result = np.empty((len(rows), planes * self._made * count), np.float32)
        source = np.zeros((planes, self._depth * self._places, lanes()), np.float32)
        target = np.empty((planes, blocks * self._width * count, lanes()), np.float32)
        wanted = target[:, : self._made * count].transpose(2, 0, 1)
        tables = [address_of(item) for item in (self._weights, self._starts, self._pairs)]
        sizes = planes, groups, blocks, count, self._depth, self._places, self._weights[0, 0].size
        arguments = (address_of(source), address_of(target), *tables, *sizes)
        for first in range(0, len(rows), lanes()):
            part = rows[first : first + lanes()]
            source.reshape(size, -1)[:, : len(part)] = part.T
            _kernel(self._width)(*arguments)
            result[first : first + lanes()].reshape(len(part), planes, -1)[:] = wanted[: len(part)]
        return result


@cache
def _kernel(width: int) -> Callable[..., None]:
    names = ("planes", "groups", "blocks", "count", "depth", "places", "block_size")
    pointers = [f"ptr noalias %{name}" for name in ("from", "to", "weights", "starts", "pairs")]
    code = Function(", ".join([*pointers, *(f"i64 %{name}" for name in names)]))
    vector = f"<{lanes()} x float>"

    def index(*terms: tuple[str | int, str | int]) -> str:
        total = "0"
        for one, other in terms:
            total = code.let(f"add i64 {total}, {code.let(f'mul i64 {one}, {other}')}")
        return total

    with code.loop("%planes") as plane, code.loop("%blocks") as block, code.loop("%count") as place:
        group = code.let(f"urem i64 {plane}, %groups")
        weights = code.at(
            "float", "%weights", index((index((group, "%blocks"), (block, 1)), "%block_size"))
        )
        source = code.at(vector, "%from", index((index((plane, "%depth")), "%places")))
        first, last = (
            code.load("i64", code.at("i64", "%starts", index((place, 1), (k, 1)))) for k in (0, 1)
        )
        totals = [code.variable(vector, "zeroinitializer") for _ in range(width)]
        reads = code.let(f"sub i64 {last}, {first}")
        with code.when(code.let(f"icmp sgt i64 {reads}, 0")), code.loop(reads) as read:
            pair = code.at("[2 x i64]", "%pairs", index((first, 1), (read, 1)))
            pixel, tap = (code.load("i64", code.at("i64", pair, k)) for k in (0, 1))
            pixels, taps = code.at(vector, source, pixel), code.at("float", weights, tap)
            with code.loop("%depth") as channel:
                value = code.load(vector, code.strided(vector, pixels, channel, "%places"))
                factors = code.strided("float", taps, channel, width)
                for number, total in enumerate(totals):
                    factor = code.load("float", code.at("float", factors, number))
                    terms = value, code.splat("float", lanes(), factor), code.load(vector, total)
                    name = f"llvm.fmuladd.v{lanes()}f32"
                    code.store(
                        vector, code.call(vector, name, *((vector, t) for t in terms)), total
                    )
        channel = index((index((plane, "%blocks"), (block, 1)), width))
        for number, total in enumerate(totals):
            at = index((index((channel, 1), (number, 1)), "%count"), (place, 1))
            code.store(vector, code.load(vector, total), code.at(vector, "%to", at))
    return ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * (len(pointers) + len(names)))(code.compile())

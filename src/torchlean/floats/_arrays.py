"""Software binary32 on arrays: the circuit, compiled to vector instructions on integers."""

import ctypes
from collections.abc import Callable
from functools import cache

import numpy as np

from torchlean._llvm import Function, address_of, host
from torchlean._types import Array
from torchlean.floats._circuit import Circuit
from torchlean.floats._rounding import BINARY32, Rounding
from torchlean.floats._words import Writer, Written

_INSTRUCTIONS = {
    **{"+": "add", "-": "sub", "*": "mul", "/": "udiv", "&": "and", "|": "or", "^": "xor"},
    **{"<<": "shl", ">>": "lshr", "==": "icmp eq", "!=": "icmp ne"},
    **{"<": "icmp slt", "<=": "icmp sle", ">": "icmp sgt", ">=": "icmp sge"},
}


class _Vectors(Writer):
    width = 64

    def __init__(self, code: Function, lanes: int) -> None:
        self._code, self._lanes = code, lanes
        self._words, self._truths = f"<{lanes} x i64>", f"<{lanes} x i1>"

    def literal(self, value: int) -> str:
        lane = f"{'i1' if isinstance(value, bool) else 'i64'} {int(value)}"
        return f"<{', '.join([lane] * self._lanes)}>"

    def binary(self, symbol: str, left: str, right: str, on_truths: bool) -> str:
        kind = self._truths if on_truths else self._words
        return self._code.let(f"{_INSTRUCTIONS[symbol]} {kind} {left}, {right}")

    def selection(self, condition: str, chosen: str, otherwise: str) -> str:
        kind = self._words
        return self._code.let(
            f"select {self._truths} {condition}, {kind} {chosen}, {kind} {otherwise}"
        )

    def length(self, word: str) -> str:
        name = f"llvm.ctlz.v{self._lanes}i64"
        zeros = self._code.call(self._words, name, (self._words, word), ("i1", 0))
        return self.binary("-", self.literal(self.width), zeros, False)

    def load(self, pointer: str, index: str) -> Written:
        kind = f"<{self._lanes} x i32>"
        narrow = self._code.load(kind, self._code.at("i32", pointer, index))
        return Written(self, self._code.let(f"zext {kind} {narrow} to {self._words}"))

    def store(self, word: Written, element: str, pointer: str, index: str) -> None:
        kind = f"<{self._lanes} x {element}>"
        narrow = self._code.let(f"trunc {self._words} {word.name} to {kind}")
        self._code.store(kind, narrow, self._code.at(element, pointer, index))


def apply(operation: str, rounding: Rounding, *operands: Array) -> tuple[Array, Array]:
    """From float32 arrays, which broadcast, to float32 results and uint8 flags."""
    flat = [np.ascontiguousarray(item) for item in np.broadcast_arrays(*operands)]
    shape = np.broadcast_shapes(*(item.shape for item in operands))
    results, flags = np.empty(shape, np.float32), np.empty(shape, np.uint8)
    addresses = [address_of(results), address_of(flags), *map(address_of, flat)]
    _elementwise(operation, rounding, len(flat))(results.size, *addresses)
    return results, flags


def total(terms: Array) -> Array:
    """The sum of the rows of a float32 matrix, which has some, from the first to the last."""
    terms = np.ascontiguousarray(terms)
    result: Array = terms[0].copy()
    if len(terms) > 1:
        _accumulation()(result.size, result.ctypes.data, len(terms) - 1, terms[1:].ctypes.data)
    return result


def _over_elements(code: Function, body: Callable[[_Vectors, str], None]) -> None:
    """Whole vectors, and then what is left of %count one by one."""
    lanes = host().vector_bytes // 8
    whole = code.let(f"and i64 %count, {-lanes}")
    for width, first, last in ((lanes, "0", whole), (1, whole, "%count")):
        count = code.let(f"sub i64 {last}, {first}")
        with code.when(code.let(f"icmp sgt i64 {count}, 0")), code.loop(count, width) as turn:
            body(_Vectors(code, width), code.let(f"add i64 {first}, {turn}"))


@cache
def _elementwise(operation: str, rounding: Rounding, count: int) -> Callable[..., None]:
    pointers = [f"%operand{number}" for number in range(count)]
    code = Function(", ptr ".join(["i64 %count", "%results", "%flags", *pointers]))

    def body(vectors: _Vectors, index: str) -> None:
        operands = [vectors.load(pointer, index) for pointer in pointers]
        bits, flags = getattr(Circuit(vectors, BINARY32, rounding), operation)(*operands)
        vectors.store(bits, "i32", "%results", index)
        vectors.store(flags, "i8", "%flags", index)

    _over_elements(code, body)
    return _callable(code, count + 3)


@cache
def _accumulation() -> Callable[..., None]:
    code = Function("i64 %count, ptr %totals, i64 %rows, ptr %terms")

    def body(vectors: _Vectors, index: str) -> None:
        operands = vectors.load("%totals", index), vectors.load(terms, index)
        bits, _ = Circuit(vectors, BINARY32, "nearest-even").add(*operands)
        vectors.store(bits, "i32", "%totals", index)

    with code.loop("%rows") as row:
        terms = code.strided("i32", "%terms", row, "%count")
        _over_elements(code, body)
    return _callable(code, 4)


def _callable(code: Function, words: int) -> Callable[..., None]:
    return ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * words)(code.compile())

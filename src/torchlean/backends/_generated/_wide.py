"""Configured formats in CUDA: the software circuit, on integers of several 32-bit limbs."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from torchlean._types import Array
from torchlean.backends._generated._kernel import Unsupported
from torchlean.floats._circuit import Circuit, least_width
from torchlean.floats._float import is_format
from torchlean.floats._rounding import BINARY64
from torchlean.floats._words import COMPARISONS, Writer, Written
from torchlean.storage._scalars import type_name

_TEMPLATE = """\
template <int N> struct Wide {  // two's complement, lowest limb first
  unsigned limb[N];
  typedef unsigned long long Pair;
#define EACH for (int k = 0; k < N; k++)
#define OPERATOR(symbol) __device__ __noinline__ Wide operator symbol(const Wide& b) const
#define RELATION(symbol) __device__ bool operator symbol(const Wide& b) const \\
  { return order(b) symbol 0; }
  __device__ unsigned at(int k) const { return 0 <= k && k < N ? limb[k] : 0; }
  OPERATOR(&) { Wide r; EACH r.limb[k] = limb[k] & b.limb[k]; return r; }
  OPERATOR(|) { Wide r; EACH r.limb[k] = limb[k] | b.limb[k]; return r; }
  OPERATOR(^) { Wide r; EACH r.limb[k] = limb[k] ^ b.limb[k]; return r; }
  OPERATOR(+) {
    Wide r; Pair carry = 0;
    EACH { carry += (Pair)limb[k] + b.limb[k]; r.limb[k] = carry; carry >>= 32; }
    return r;
  }
  OPERATOR(-) {
    Wide r; Pair carry = 1;
    EACH { carry += (Pair)limb[k] + ~b.limb[k]; r.limb[k] = carry; carry >>= 32; }
    return r;
  }
  OPERATOR(*) {
    Wide r = {};
    for (int j = 0; j < N; j++) {
      Pair carry = 0;
      for (int k = j; k < N; k++) {
        carry += (Pair)limb[j] * b.limb[k - j] + r.limb[k]; r.limb[k] = carry; carry >>= 32;
      }
    }
    return r;
  }
  OPERATOR(/) {
    Wide r = {}, rest = {};
    for (int bit = length().limb[0] - 1; bit >= 0; bit--) {
      rest = rest + rest;
      rest.limb[0] |= limb[bit / 32] >> bit % 32 & 1;
      if (rest >= b) { rest = rest - b; r.limb[bit / 32] |= 1u << bit % 32; }
    }
    return r;
  }
  OPERATOR(<<) {
    Wide r; int whole = b.limb[0] / 32, part = b.limb[0] % 32;
    EACH r.limb[k] = ((Pair)at(k - whole) << 32 | at(k - whole - 1)) >> (32 - part);
    return r;
  }
  OPERATOR(>>) {
    Wide r; int whole = b.limb[0] / 32, part = b.limb[0] % 32;
    EACH r.limb[k] = ((Pair)at(k + whole + 1) << 32 | at(k + whole)) >> part;
    return r;
  }
  __device__ __noinline__ int order(const Wide& b) const {
    for (int k = N - 1; k >= 0; k--) {
      unsigned sign = k == N - 1 ? 1u << 31 : 0;
      if (limb[k] != b.limb[k]) return (limb[k] ^ sign) < (b.limb[k] ^ sign) ? -1 : 1;
    }
    return 0;
  }
  RELATION(==) RELATION(!=) RELATION(<) RELATION(<=) RELATION(>) RELATION(>=)
  __device__ __noinline__ Wide length() const {
    Wide r = {};
    EACH if (limb[k]) r.limb[0] = 32 * k + 32 - __clz(limb[k]);
    return r;
  }
  __device__ static Wide bits_of(double x) {
    Wide r = {}; Pair bits = __double_as_longlong(x);
    r.limb[0] = bits; r.limb[1] = bits >> 32;
    return r;
  }
};"""

_RECIPES: dict[str, Callable[..., Any]] = {
    "add": lambda circuit, _, a, b: circuit.add(a, b)[0],
    "sub": lambda circuit, _, a, b: circuit.subtract(a, b)[0],
    "mul": lambda circuit, _, a, b: circuit.multiply(a, b)[0],
    "div": lambda circuit, _, a, b: circuit.divide(a, b)[0],
    "neg": lambda _, form, a: a ^ form.sign,
    "abs": lambda _, form, a: a & (form.sign - 1),
    "less": lambda circuit, _, a, b: circuit.less(a, b),
    "equal": lambda circuit, _, a, b: circuit.equal(a, b),
    "less_equal": lambda circuit, _, a, b: circuit.less(a, b) | circuit.equal(a, b),
    "cast": lambda circuit, _, a: circuit.convert(a, BINARY64)[0],
}


def limbs(dtype: Any) -> int:
    """Enough for its own arithmetic, and for a binary64 number on its way in."""
    return -(-max(least_width(dtype._format), BINARY64.width + 1) // 32)


def encoded(numbers: Sequence[Any] | Array, dtype: Any) -> bytes:
    size = 4 * limbs(dtype)
    return b"".join(number.bits.to_bytes(size, "little") for number in numbers)


def decoded(data: bytes, dtype: Any) -> Array:
    size = 4 * limbs(dtype)
    patterns = (int.from_bytes(data[at : at + size], "little") for at in range(0, len(data), size))
    return np.fromiter(map(dtype._around, patterns), object, len(data) // size)


class _Statements(Writer):
    def __init__(self, count: int) -> None:
        self.width, self.type = 32 * count, f"Wide<{count}>"
        self.lines: list[str] = []

    def literal(self, value: int) -> str:
        if isinstance(value, bool):
            return str(value).lower()
        data = int(value).to_bytes(self.width // 8, "little", signed=True).rstrip(b"\0")
        parts = (int.from_bytes(data[at : at + 4], "little") for at in range(0, len(data), 4))
        return f"{self.type}{{{{{', '.join(f'{part:#x}u' for part in parts)}}}}}"

    def binary(self, symbol: str, left: str, right: str, on_truths: bool) -> str:
        return self._let(f"{left} {symbol} {right}", on_truths or symbol in COMPARISONS)

    def selection(self, condition: str, chosen: str, otherwise: str) -> str:
        return self._let(f"{condition} ? {chosen} : {otherwise}")

    def length(self, word: str) -> str:
        return self._let(f"{word}.length()")

    def _let(self, expression: str, is_truth: bool = False) -> str:
        name = f"t{len(self.lines)}"
        self.lines.append(f"  {'bool' if is_truth else self.type} {name} = {expression};")
        return name


class SoftFunctions:
    """Collects the functions that one kernel calls."""

    def __init__(self) -> None:
        self._functions: dict[str, str] = {}
        self._needed = False

    def type(self, dtype: Any) -> str:
        self._needed = True
        return f"Wide<{limbs(dtype)}>"

    def call(self, op: str, arguments: list[str], source: Any, result: Any, place: str) -> str:
        if op not in _RECIPES or (op == "cast" and is_format(source)):
            raise Unsupported(f"{place}: a GPU has no {op} for {type_name(source)}")
        dtype = result if op == "cast" else source
        name = f"{op}_{dtype.exponent_bits}_{dtype.fraction_bits}"
        if name not in self._functions:
            self._functions[name] = _function(name, op, dtype, len(arguments))
        if op == "cast":
            arguments = [f"{self.type(dtype)}::bits_of({arguments[0]})"]
        return f"{name}({', '.join(arguments)})"

    def definitions(self) -> list[str]:
        return [_TEMPLATE] * self._needed + list(self._functions.values())


def _function(name: str, op: str, dtype: Any, arity: int) -> str:
    writer, form = _Statements(limbs(dtype)), dtype._format
    operands = [Written(writer, letter) for letter in "ab"[:arity]]
    result = _RECIPES[op](Circuit(writer, form, "nearest-even"), form, *operands)
    parameters = ", ".join(f"{writer.type} {operand.name}" for operand in operands)
    head = f"__device__ __noinline__ {'bool' if result.is_truth else writer.type} {name}"
    return "\n".join([f"{head}({parameters}) {{", *writer.lines, f"  return {result.name};", "}"])

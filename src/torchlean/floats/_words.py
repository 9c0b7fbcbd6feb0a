"""Stand-ins for integers and truth values, whose operators write code."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, TypeAlias

Operand: TypeAlias = "Written | int"

COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")


class Writer(ABC):
    """A `Machine` that writes one instruction for each operation."""

    width: int

    @abstractmethod
    def literal(self, value: int) -> str:
        """A bool is a truth value."""

    @abstractmethod
    def binary(self, symbol: str, left: str, right: str, on_truths: bool) -> str: ...

    @abstractmethod
    def selection(self, condition: str, chosen: str, otherwise: str) -> str: ...

    @abstractmethod
    def length(self, word: str) -> str: ...

    def text(self, operand: Operand) -> str:
        return operand.name if isinstance(operand, Written) else self.literal(operand)

    def choose(self, condition: Operand, chosen: Operand, otherwise: Operand) -> "Written":
        return Written(self, self.selection(*map(self.text, (condition, chosen, otherwise))))

    def bit_length(self, word: Operand) -> "Written":
        return Written(self, self.length(self.text(word)))


def _operator(symbol: str, swap: bool = False) -> Callable[..., Any]:
    def method(self: "Written", other: Operand) -> "Written":
        writer = self.writer
        left, right = map(writer.text, (other, self) if swap else (self, other))
        name = writer.binary(symbol, left, right, self.is_truth)
        return Written(writer, name, self.is_truth or symbol in COMPARISONS)

    return method


class Written:
    def __init__(self, writer: Writer, name: str, is_truth: bool = False) -> None:
        self.writer, self.name, self.is_truth = writer, name, is_truth

    __add__, __sub__, __mul__, __floordiv__ = map(_operator, "+-*/")
    __and__, __or__, __xor__, __lshift__, __rshift__ = map(_operator, [*"&|^", "<<", ">>"])
    __eq__, __ne__, __lt__, __le__, __gt__, __ge__ = map(_operator, COMPARISONS)
    __rsub__, __rlshift__ = _operator("-", swap=True), _operator("<<", swap=True)

    def __invert__(self) -> Any:
        """Of a truth value."""
        return self ^ True

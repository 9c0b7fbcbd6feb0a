"""The elementwise ops and the reductions that compiled loops can do, on vectors."""

from collections.abc import Sequence

import numpy as np

from torchlean._llvm import Function, element

_BINARY = {
    "add": {"f": "fadd", "i": "add", "u": "add"},
    "sub": {"f": "fsub", "i": "sub", "u": "sub"},
    "mul": {"f": "fmul", "i": "mul", "u": "mul"},
    "div": {"f": "fdiv"},
    "less": {"f": "fcmp olt", "i": "icmp slt", "u": "icmp ult"},
    "less_equal": {"f": "fcmp ole", "i": "icmp sle", "u": "icmp ule"},
    "equal": {"f": "fcmp oeq", "i": "icmp eq", "u": "icmp eq", "b": "icmp eq"},
    "shift_left": {"i": "shl", "u": "shl"},
    "shift_right": {"i": "ashr", "u": "lshr"},
    "xor": {"u": "xor"},
}
_INTRINSICS = {"abs": "fabs", "sqrt": "sqrt", "floor": "floor"}


def is_plain(dtype: np.dtype) -> bool:
    return dtype.kind in "bui" or dtype.name in ("float32", "float64")


def is_elementwise(op: str, source: np.dtype, result: np.dtype) -> bool:
    """`source` is the type of the first operand."""
    if not (is_plain(source) and is_plain(result)):
        return False
    if op == "cast":
        # LLVM leaves a float outside an integer's range undefined.
        return source.kind != "f" or result.kind in "fb"
    if op == "reinterpret":
        return source.itemsize == result.itemsize and "b" not in (source.kind, result.kind)
    if op in ("neg", "relu", *_INTRINSICS):
        return source.kind == "f"
    return op == "where" or source.kind in _BINARY.get(op, ())


def is_reduction(op: str, dtype: np.dtype) -> bool:
    return is_plain(dtype) and dtype.kind in {"sum": "fiu", "max": "f"}.get(op, "")


class Vectors:
    """Writes instructions on vectors of `lanes` elements."""

    def __init__(self, code: Function, lanes: int) -> None:
        self.code, self.lanes = code, lanes

    def type(self, dtype: np.dtype) -> str:
        return f"<{self.lanes} x {'i1' if dtype.kind == 'b' else element(dtype)}>"

    def apply(self, op: str, values: Sequence[str], source: np.dtype, result: np.dtype) -> str:
        let, kind, first = self.code.let, self.type(source), values[0]
        if op in _BINARY:
            return let(f"{_BINARY[op][source.kind]} {kind} {first}, {values[1]}")
        if op in _INTRINSICS:
            name = f"llvm.{_INTRINSICS[op]}.v{self.lanes}f{8 * source.itemsize}"
            return self.code.call(kind, name, (kind, first))
        if op == "neg":
            return let(f"fneg {kind} {first}")
        if op == "relu":
            negative = let(f"fcmp olt {kind} {first}, zeroinitializer")
            return self.select(negative, "zeroinitializer", first, source)
        if op == "where":
            return self.select(first, values[1], values[2], result)
        if op == "cast":
            return self.cast(first, source, result)
        return let(f"bitcast {kind} {first} to {self.type(result)}")

    def select(self, mask: str, chosen: str, otherwise: str, dtype: np.dtype) -> str:
        kind = self.type(dtype)
        return self.code.let(
            f"select <{self.lanes} x i1> {mask}, {kind} {chosen}, {kind} {otherwise}"
        )

    def cast(self, value: str, source: np.dtype, result: np.dtype) -> str:
        old, new = self.type(source), self.type(result)
        if old == new:
            return value
        if result.kind == "b":
            test = "fcmp une" if source.kind == "f" else "icmp ne"
            return self.code.let(f"{test} {old} {value}, zeroinitializer")
        wider = source.kind == "b" or result.itemsize > source.itemsize
        if source.kind == "f":
            how = "fpext" if wider else "fptrunc"
        elif result.kind == "f":
            how = "sitofp" if source.kind == "i" else "uitofp"
        else:
            how = ("sext" if source.kind == "i" else "zext") if wider else "trunc"
        return self.code.let(f"{how} {old} {value} to {new}")

    def neutral(self, reduction: str, dtype: np.dtype) -> str:
        """−0 is the one float that changes nothing it is added to."""
        if dtype.kind != "f":
            return "zeroinitializer"
        value = "-0.0" if reduction == "sum" else "0xFFF0000000000000"
        return self.code.splat(element(dtype), self.lanes, value)

    def combine(self, reduction: str, total: str, term: str, dtype: np.dtype) -> str:
        if reduction == "sum":
            return self.apply("add", [total, term], dtype, dtype)
        kind = self.type(dtype)
        larger = self.select(self.code.let(f"fcmp ogt {kind} {term}, {total}"), term, total, dtype)
        return self.select(self.code.let(f"fcmp uno {kind} {term}, {term}"), term, larger, dtype)

    def finish(self, reduction: str, total: str, dtype: np.dtype) -> str:
        if reduction == "sum":
            return total
        return self.apply("add", [total, "zeroinitializer"], dtype, dtype)

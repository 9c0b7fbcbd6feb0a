"""gather and scatter_add. An index out of range is skipped, and reported in the status block."""

from functools import cache

import numpy as np

from torchlean._llvm import Function, element
from torchlean.backends._native._memory import Address, Launch, View

STATUS_BLOCK = 0
"""Two int64: the size of the axis, which is 0 while all is well, and the wrong index."""


def rows_step(op: str, values: View, indices: View, target: View) -> Launch:
    """The rows of `values` are contiguous. `target` is zero beforehand for scatter_add."""
    table, listed = (values, target) if op == "gather" else (target, values)
    words: list[int | Address] = []
    for view in (table, listed, indices):
        words += [Address(view.buffer, view.offset), *view.strides[:2]]
    words += [*indices.shape, *table.shape[1:]]
    code = _compiled(op, values.buffer.dtype, indices.buffer.dtype)
    reads = [values.buffer, indices.buffer]
    cycles = float(np.prod(listed.shape))
    return Launch(op, reads, target.buffer, code, [words], cycles, may_fail=True)


@cache
def _compiled(op: str, dtype: np.dtype, index_type: np.dtype) -> int:
    code, kind, index_kind = Function(), element(dtype), element(index_type)
    table, listed, indices = ((code.address(), code.word(), code.word()) for _ in range(3))
    batches, count, rows, width = (code.word() for _ in range(4))

    def row(of: tuple[str, str, str], kind: str, batch: str, number: str) -> str:
        return code.strided(kind, code.strided(kind, of[0], batch, of[1]), number, of[2])

    with code.loop(batches) as batch, code.loop(count) as number:
        index = code.load(index_kind, row(indices, index_kind, batch, number))
        if index_kind != "i64":
            widen = "sext" if index_type.kind == "i" else "zext"
            index = code.let(f"{widen} {index_kind} {index} to i64")
        with code.when(code.let(f"icmp uge i64 {index}, {rows}")):
            status = code.load("ptr", code.at("ptr", "%bases", STATUS_BLOCK))
            code.store("i64", rows, status)
            code.store("i64", index, code.at("i64", status, 1))
            code.leave()
        in_table, in_list = row(table, kind, batch, index), row(listed, kind, batch, number)
        with code.loop(width) as column:
            there, here = code.at(kind, in_table, column), code.at(kind, in_list, column)
            value = code.load(kind, there)
            if op == "gather":
                code.store(kind, value, here)
            else:
                code.store(kind, code.let(f"fadd {kind} {value}, {code.load(kind, here)}"), there)
    return code.compile()

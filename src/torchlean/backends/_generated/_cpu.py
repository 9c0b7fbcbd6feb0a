"""A kernel as a loop in LLVM's assembly language."""

import ctypes
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from torchlean import _llvm
from torchlean._types import Array
from torchlean.backends._generated._cache import cached, fingerprint
from torchlean.backends._generated._kernel import HOST_ONLY, Instruction, Kernel, Variable
from torchlean.storage._scalars import BOOL, FLOAT32, DType, kind
from torchlean.storage._storage import Storage, adopt

_OPERATORS = {
    **{"add": "fadd", "sub": "fsub", "mul": "fmul", "div": "fdiv", "neg": "fneg"},
    **{"less": "fcmp olt", "less_equal": "fcmp ole", "equal": "fcmp oeq"},
}
_INTRINSICS = {"abs": "fabs", **{name: name for name in ("sqrt", "floor", "copysign", "fma")}}


class CpuKernel:
    """An element that runs out of patience ends the launch, so Ctrl-C is never far off."""

    def __init__(self, kernel: Kernel) -> None:
        self._dtype, self._may_fail = np.dtype(kernel.dtype), kernel.may_fail
        self._constants = b"".join(v.tobytes().ljust(8, b"\0") for v in kernel.constants.values())
        self._code = _loaded(_Loop(kernel).code.text(), len(kernel.inputs))

    def __call__(self, operands: Sequence[Storage], patience: int) -> tuple[Storage, Array | None]:
        arrays = [np.ascontiguousarray(operand._elements()) for operand in operands]
        results = np.empty(arrays[0].size, self._dtype)
        failed = np.ones(results.size, bool) if self._may_fail else None
        marks = results if failed is None else failed  # never written, if nothing can fail
        addresses = map(_llvm.address_of, (results, marks, *arrays))
        self._code(results.size, patience, self._constants, *addresses)
        return adopt(results, self._dtype), failed


@cache
def _loaded(text: str, inputs: int) -> Callable[..., None]:
    key = fingerprint(text, _llvm.target())
    name = f"kernel_{key}"
    address = _llvm.link(cached(key, lambda: _llvm.optimized(text, name)), name)
    words = [ctypes.c_int64] * 2
    return ctypes.CFUNCTYPE(None, *words, ctypes.c_char_p, *words, *words[:1] * inputs)(address)


def _type(dtype: DType) -> str:
    return "i1" if kind(dtype) == "b" else _llvm.element(np.dtype(dtype))


class _Loop:
    def __init__(self, kernel: Kernel) -> None:
        inputs = [f"%input{number}" for number in range(len(kernel.inputs))]
        pointers = ["%constants", "%results", "%failed", *inputs]
        self._kernel = kernel
        self.code = code = _llvm.Function(", ptr noalias ".join(["i64 %n, i64 %turns", *pointers]))
        self._homes = {item: code.variable(_type(item.dtype)) for item in kernel.variables()}
        self._result = code.variable(_type(kernel.dtype))
        for slot, constant in enumerate(kernel.constants):
            self._fetch(constant, code.at("i64", "%constants", slot))
        with code.when(code.let("icmp sgt i64 %n, 0")), code.loop("%n") as index:
            self._turns = code.variable("i64", "%turns")
            for variable, pointer in zip(kernel.inputs, inputs, strict=True):
                self._fetch(variable, code.at(_type(variable.dtype), pointer, index))
            code.do("br label %block0")
            for number, block in enumerate(kernel.blocks):
                code.do(f"block{number}:")
                for instruction in block:
                    self._write(instruction)
            self._finish(index)

    def _finish(self, index: str) -> None:
        code, held = self.code, _llvm.element(np.dtype(self._kernel.dtype))
        code.do("succeeded:")
        result = code.load(_type(self._kernel.dtype), self._result)
        if self._kernel.dtype is BOOL:
            result = code.let(f"zext i1 {result} to i8")
        code.store(held, result, code.at(held, "%results", index))
        if self._kernel.may_fail:
            code.store("i8", 0, code.at("i8", "%failed", index))
        code.do("br label %next\nnext:")

    def _fetch(self, variable: Variable, pointer: str) -> None:
        self._set(variable, self.code.load(_type(variable.dtype), pointer))

    def _set(self, variable: Variable, value: str) -> None:
        self.code.store(_type(variable.dtype), value, self._homes[variable])

    def _write(self, instruction: Instruction) -> None:
        code, (op, target, operands, blocks, _) = self.code, instruction
        values = [code.load(_type(item.dtype), self._homes[item]) for item in operands]
        if target is not None:
            self._set(target, self._value(op, values, operands[0].dtype, target.dtype))
        elif op == "require":
            with code.when(code.let(f"xor i1 {values[0]}, true")):
                code.escape("next")
        elif op == "branch":
            code.do(f"br i1 {values[0]}, label %block{blocks[0]}, label %block{blocks[1]}")
        elif op == "return":
            code.store(_type(operands[0].dtype), values[0], self._result)
            code.do("br label %succeeded")
        elif op == "fail":
            code.do("br label %next")
        else:
            if op == "repeat":
                left = code.let(f"sub i64 {code.load('i64', self._turns)}, 1")
                code.store("i64", left, self._turns)
                with code.when(code.let(f"icmp slt i64 {left}, 0")):
                    code.leave()
            code.do(f"br label %block{blocks[0]}")

    def _value(self, op: str, values: list[str], source: DType, result: DType) -> str:
        code, old, new = self.code, _type(source), _type(result)
        arguments = [(old, value) for value in values]
        if op in _OPERATORS:
            return code.let(f"{_OPERATORS[op]} {old} {', '.join(values)}")
        if op in _INTRINSICS:
            return code.call(
                old, f"llvm.{_INTRINSICS[op]}.f{32 if old == 'float' else 64}", *arguments
            )
        if op in (*HOST_ONLY, "fmod"):
            return code.call(old, _llvm.from_libm(op + "f" * (source == FLOAT32)), *arguments)
        if op == "not":
            return code.let(f"xor i1 {values[0]}, true")
        if old == new:
            return values[0]
        how = "uitofp" if old == "i1" else "fpext" if new == "double" else "fptrunc"
        return code.let(f"{how} {old} {values[0]} to {new}")

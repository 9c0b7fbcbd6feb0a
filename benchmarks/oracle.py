"""Judging a witness with onnxruntime and a formula evaluator that shares no code with torchlean."""

import gzip
import math
import operator
import re
from fractions import Fraction
from pathlib import Path

import numpy as np
import onnxruntime

_FUNCTIONS = {
    "and": lambda *values: all(values),
    "or": lambda *values: any(values),
    "not": operator.not_,
    "<=": operator.le,
    ">=": operator.ge,
    "<": operator.lt,
    ">": operator.gt,
    "=": operator.eq,
    "+": lambda *values: sum(values),
    "-": lambda first, *rest: first - sum(rest) if rest else -first,
    "*": lambda *values: math.prod(values),
    "/": operator.truediv,
}


def contents(path: Path) -> bytes:
    """Of the file, or of its gzipped twin."""
    path = path if path.exists() else Path(f"{path}.gz")
    return gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()


def run_onnx(model: bytes, inputs: np.ndarray, optimise: bool = False) -> np.ndarray:
    """From flat inputs to flat outputs."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.intra_op_num_threads = 1
    if not optimise:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model, options)
    feeds, rest = {}, np.asarray(inputs, np.float32).ravel()
    for value in session.get_inputs():
        shape = [size if isinstance(size, int) else 1 for size in value.shape]
        feeds[value.name], rest = rest[: math.prod(shape)].reshape(shape), rest[math.prod(shape) :]
    return np.concatenate([output.ravel() for output in session.run(None, feeds)])


def meets_assertions(vnnlib: str, inputs, outputs, literal=Fraction) -> bool:
    """In exact arithmetic; `literal` reads the file's numbers."""
    names = {f"X_{index}": Fraction(float(value)) for index, value in enumerate(inputs)}
    names |= {f"Y_{index}": Fraction(float(value)) for index, value in enumerate(outputs)}
    stack: list[list] = [[]]
    for token in re.findall(r"[()]|[^\s()]+", re.sub(r";.*|\(declare-const[^)]*\)", "", vnnlib)):
        if token == "(":
            stack.append([])
        elif token == ")":
            head, *values = stack.pop()
            stack[-1].append(values[0] if head == "assert" else _FUNCTIONS[head](*values))
        elif not stack[-1]:
            stack[-1].append(token)
        else:
            stack[-1].append(names[token] if token in names else literal(token))
    return all(stack[0])


def reproduces(model: Path, prop: Path, inputs) -> bool:
    """With onnxruntime's rewrites on and off, and with no tolerance.

    Where a box holds no float32 number, the input may meet the bounds as rounded to float32.
    """
    text = contents(prop).decode()
    runs = [run_onnx(contents(model), inputs, optimise) for optimise in (False, True)]
    return any(
        all(meets_assertions(text, inputs, outputs, literal) for outputs in runs)
        for literal in (Fraction, lambda token: Fraction(float(np.float32(token))))
    )

"""What each note adds to the envelope. See docs/guarantees.md, "PyTorch's kernels"."""

import math
from functools import partial

import numpy as np

from torchlean._errors import InputError
from torchlean.ir._interval import Interval
from torchlean.relaxation._flow import Facts, Flow
from torchlean.relaxation._roundoff import TINY, u, unless_overflow

_LARGEST_COVERED = 2.0**100  # leaves room for a sum of 2²⁷ such terms, before any division


def unchanged(value: Flow, *operands: Flow) -> Flow:
    return value


def kernel_error(value: Flow, *operands: Flow, **attributes: float) -> Flow:
    return value.settled(partial(_kernel_error, **attributes), *operands)


def _kernel_error(*operands: Interval, rank: float, roundings: float, constants: float) -> Facts:
    axes = tuple(range(-int(rank), 0))
    sizes = [operand.magnitude().max(axes, keepdims=True) for operand in operands]
    M = math.prod(sizes, start=np.ones((), operands[0].lower.dtype))
    E = roundings * (u * M + TINY * (1 + sum(sizes)))
    E = unless_overflow(E, M * max(roundings, 1), limit=_LARGEST_COVERED)
    return Facts(error=E, approximation=constants * u * M)


def ceiling(value: Flow, operand: Flow, limit: float) -> Flow:
    return value.settled(partial(_ceiling, limit=limit), operand)


def _ceiling(operand: Interval, limit: float) -> Facts:
    return Facts(error=np.where(operand.upper <= limit, 0, np.inf))


def uncovered(value: Flow, kernel_name: str) -> Flow:
    raise InputError(
        f"{kernel_name} runs as one kernel, whose rounding is not "
        "covered; write it in simpler ops, or save the graph as ONNX, and verify and run that"
    )

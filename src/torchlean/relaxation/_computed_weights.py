"""Convolutions whose weights are computed. See docs/guarantees.md, "Ops of several steps"."""

import math
from functools import partial
from typing import Any

import numpy as np

from torchlean.ir._interval import Interval
from torchlean.ops._op import Op
from torchlean.relaxation._flow import Facts, Flow
from torchlean.relaxation._roundoff import TINY, u, unless_overflow


def convolved(op: Op, *operands: Flow, **attributes: Any) -> Flow:
    real = op.expand(operands, attributes)
    assert real is not None
    x, weight = operands[:2]
    terms = x.shape[1] // attributes["groups"] * math.prod(weight.shape[2:])
    # One largest magnitude each, which fits the result's shape whatever that is.
    flat = (operand.reshape(*[1] * (real.ndim - 1), -1) for operand in operands)
    return real.settled(partial(_convolution_error, terms), *flat)


def _convolution_error(k: int, *operands: Interval) -> Facts:
    x, w, *bias = (operand.magnitude().max(-1, keepdims=True) for operand in operands)
    mass = k * x * w + sum(bias)
    E = np.expm1((k + 1) * u) * (mass + TINY) + k * TINY
    return Facts(error=unless_overflow(E, mass + E))

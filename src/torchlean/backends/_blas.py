"""The blas provider: NumPy's matrix product."""

import math
from collections.abc import Sequence

import numpy as np

from torchlean._types import Array
from torchlean.ops._op import Attributes

_CHEAP_TO_COPY = 2**14


def blas_matmul(operands: Sequence[Array], attributes: Attributes) -> Array:
    # For small matrices BLAS picks a kernel by layout, which differs between the execution modes.
    left, right = (
        np.ascontiguousarray(x) if math.prod(x.shape[-2:]) <= _CHEAP_TO_COPY else x
        for x in operands
    )
    with np.errstate(all="ignore"):
        return np.asarray(np.matmul(left, right), order="C")

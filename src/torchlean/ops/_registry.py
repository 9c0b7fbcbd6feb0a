"""Every op, by name."""

import numpy as np

from torchlean.ops._activations import ACTIVATIONS
from torchlean.ops._arithmetic import Div, Mul, SignedSum
from torchlean.ops._composite import OPS
from torchlean.ops._custom import Custom
from torchlean.ops._elementary import ELEMENTARY
from torchlean.ops._interpolation import Interpolate
from torchlean.ops._layout import Broadcast, Concat, Detach, Place, Reshape, Slice, Take, Transpose
from torchlean.ops._linalg import Gemm, MatMul
from torchlean.ops._normalization import NORMALIZATION
from torchlean.ops._notes import NOTES
from torchlean.ops._pointwise import POINTWISE
from torchlean.ops._random import Uniform
from torchlean.ops._reductions import REDUCTIONS
from torchlean.ops._relu import Relu, ReluBackward
from torchlean.ops._selection import SELECTION
from torchlean.ops._spatial import SPATIAL
from torchlean.ops._windows import OverlapAdd, Windows

__all__ = ["OPS"]

OPS.update(
    (op.name, op)
    for op in (
        SignedSum("add", np.add, (1, 1)),
        SignedSum("sub", np.subtract, (1, -1)),
        SignedSum("neg", np.negative, (-1,)),
        Mul(),
        Div(),
        MatMul(),
        Gemm(),
        Relu(),
        ReluBackward(),
        Reshape(),
        Detach(),
        Transpose(),
        Broadcast(),
        Slice(),
        Place(),
        Take(),
        Concat(),
        Windows(),
        OverlapAdd(),
        Interpolate(),
        Uniform(),
        Custom(),
        *POINTWISE,
        *ELEMENTARY,
        *ACTIVATIONS,
        *REDUCTIONS,
        *NORMALIZATION,
        *SPATIAL,
        *SELECTION,
        *NOTES,
    )
)

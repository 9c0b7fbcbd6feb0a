"""Every op, by name."""

import numpy as np

from torchlean.ops._arithmetic import Div, Mul, SignedSum
from torchlean.ops._layout import Broadcast, Concat, Reshape, Take, Transpose
from torchlean.ops._linalg import Gemm, MatMul
from torchlean.ops._op import Op
from torchlean.ops._relu import Relu

OPS: dict[str, Op] = {
    op.name: op
    for op in (
        SignedSum("add", np.add, (1, 1)),
        SignedSum("sub", np.subtract, (1, -1)),
        SignedSum("neg", np.negative, (-1,)),
        Mul(),
        Div(),
        MatMul(),
        Gemm(),
        Relu(),
        Reshape(),
        Transpose(),
        Broadcast(),
        Take(),
        Concat(),
    )
}

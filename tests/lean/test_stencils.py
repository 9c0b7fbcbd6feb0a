"""The terms that Lean gets are those of the linear maps."""

import numpy as np
import pytest
from models import graph, node

from torchlean.lean._stencils import stencils
from torchlean.relaxation._lowering import lower

RANDOM = np.random.default_rng(0)
SPARSE = RANDOM.normal(size=(600, 600)) * (RANDOM.random((600, 600)) < 0.002)
WINDOW = {"strides": [2, 3], "pads": [1, 0, 2, 3], "dilations": [2, 1], "group": 2}
MAPS = {
    "conv": (node("Conv", "x w", **WINDOW), (2, 4, 7, 6), (6, 2, 3, 2)),
    "line": (node("Conv", "x w", pads=[5, 5]), (1, 2, 4), (3, 2, 3)),
    "transposed": (node("ConvTranspose", "x w", **WINDOW), (2, 4, 3, 4), (4, 3, 3, 2)),
    "pool": (node("AveragePool", "x", kernel_shape=[2, 3]), (2, 2, 4, 5), ()),
    "batches": (node("MatMul", "x w"), (2, 1, 3, 4), (5, 4, 2)),
    "mirrored": (node("MatMul", "w x"), (2, 1, 4, 3), (5, 2, 4)),
    "swapped": (node("Gemm", "x w", transA=1, transB=1), (4, 3), (2, 4)),
    "sparse": (node("MatMul", "x w"), (1, 600), SPARSE),
    "mean": (node("ReduceMean", "x", axes=[0, 2]), (2, 3, 4), ()),
    "broadcast": (node("Mul", "x w"), (3, 1), (2, 1, 4)),
}


@pytest.mark.parametrize("name", MAPS)
def test_each_output_has_its_terms(name):
    op, shape, weights = MAPS[name]
    weights = RANDOM.normal(size=weights) if isinstance(weights, tuple) else weights
    program = lower(graph([op], shape, {"w": weights}), "float32")
    (part,) = program.steps[program.output].rule.parts
    x = RANDOM.normal(size=program.steps[0].size)
    sizes, offsets, values, chosen, origins = stencils(part).without_zeros()
    ends = np.cumsum(sizes)
    rows = [slice(ends[number] - sizes[number], ends[number]) for number in chosen]
    ours = [values[row] @ x[at + offsets[row]] for row, at in zip(rows, origins, strict=True)]
    np.testing.assert_allclose(ours, part.apply(x[None], part.weights)[0], atol=1e-12)
    assert all((np.diff(offsets[row]) > 0).all() for row in rows)

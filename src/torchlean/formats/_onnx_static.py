"""Working out what a model computes from its constants alone."""

from collections.abc import Callable

import numpy as np

from torchlean._types import Array
from torchlean.ir._graph import INPUT
from torchlean.ops._builder import GraphBuilder
from torchlean.ops._op import OPS


def static_value(builder: GraphBuilder, index: int, spend: Callable[[int], None]) -> Array | None:
    """Of a node that no input reaches, as a runtime works it out when it loads the model."""
    needed, stack = set[int](), [index]
    while stack:
        if (at := stack.pop()) not in builder.values and at not in needed:
            if builder.nodes[at].op == INPUT:
                return None
            needed.add(at)
            stack += builder.nodes[at].inputs
    found: dict[int, Array] = {}
    for at in sorted(needed):
        node = builder.nodes[at]
        spend(node.size)
        operands = [found[p] if p in found else builder.values[p] for p in node.inputs]
        with np.errstate(all="ignore"):
            found[at] = np.asarray(OPS[node.op].evaluate(operands, node.attributes))
    return found[index]

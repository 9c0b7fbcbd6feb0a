"""Holding a node from a file to what its op says that it may be given.

Shape rules, kernels and the checker assume operands and attributes as our own code makes them.
"""

from collections.abc import Sequence

import numpy as np

from torchlean._errors import InputError
from torchlean.ir._graph import Node
from torchlean.ops._op import OPS, Attributes
from torchlean.ops._signature import brief, require_shape


def is_storable(name: str) -> bool:
    return name in OPS and OPS[name].storable


def require_valid(name: str, operands: Sequence[Node], attributes: Attributes) -> None:
    """After this, the op's shape rule is safe to run, and what it says holds."""
    if not is_storable(name):
        raise InputError(f"the op {brief(name)} is not one that a file can hold")
    op, shapes = OPS[name], [operand.shape for operand in operands]
    if len(operands) not in op.arity:
        raise InputError(f"it cannot take {len(operands)} operands")
    if sorted(attributes) != (names := sorted(op.attributes)):
        raise InputError(f"its attributes must be {names}, not {brief(sorted(attributes))}")
    for key, value in attributes.items():
        if not op.attributes[key](value):
            raise InputError(f"the attribute '{key}' cannot be {brief(value)}")
    op.require_type(np.dtype(operands[0].dtype), attributes)
    require_shape(attributes.get("shape", ()))
    if not op.fits(shapes, attributes):
        listed = ", ".join(str(list(shape)) for shape in shapes[:5])
        raise InputError(f"{brief(dict(attributes))} does not fit operands of shape {listed}")
    require_shape(op.shape(shapes, attributes))

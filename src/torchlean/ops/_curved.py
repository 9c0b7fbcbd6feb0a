"""Ops whose real meaning is a curve."""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from torchlean.ops._composite import PointwiseComposite
from torchlean.ops._curve import Curve
from torchlean.ops._kind import Kind
from torchlean.ops._op import OPS, Attributes, Op
from torchlean.ops._signature import FLOATS


class OnACurve(Op):
    """Its rule, its ranges and its intervals in training follow from its `curve`."""

    curve: ClassVar[Curve]
    forms: Mapping[str, Attributes] = {"": {}}
    """The attributes with which it has a curve, by an ending for its name."""
    takes = FLOATS
    bounded_as, smooth = Kind.CURVE, True

    def curve_for(self, attributes: Attributes) -> Curve | None:
        return self.curve

    def direction(self, position: int, attributes: Attributes) -> int:
        curve = self.curve_for(attributes)
        if curve is None or curve.turns or curve.domain != "all":
            return 0
        return int(np.sign(curve.value(np.array(1.0)) - curve.value(np.array(-1.0))))


class Activation(OnACurve, PointwiseComposite):
    """A smooth function of one variable, which runs as its expansion."""


def curved_ops() -> dict[str, tuple[Op, Attributes]]:
    """Each op that has a curve, in each of its forms."""
    ops = [op for op in OPS.values() if isinstance(op, OnACurve)]
    return {op.name + ending: (op, given) for op in ops for ending, given in op.forms.items()}

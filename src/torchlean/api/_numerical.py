"""`numerical_certificate`, and checking one against a model."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from torchlean._errors import InputError
from torchlean.api._arguments import Model, given_graph, naming
from torchlean.api._bounds import input_box, shapes_for
from torchlean.api._check import CheckResult
from torchlean.api._numbers import as_array
from torchlean.floats._rounding import BINARY32
from torchlean.ir._interval import Interval
from torchlean.ranges._claims import RangeClaims
from torchlean.relaxation._boxes import each_rounded


@dataclass(frozen=True, eq=False)
class NumericalCertificate(RangeClaims):
    """Claims about a graph's reference execution, for every float32 input in a box."""

    def check(self, model: Model, *, example: Any = None) -> CheckResult:
        """Recompute everything from the box. Accepted if that implies each claim."""
        graph = self._numbering(given_graph(model, example=example))
        fault = self._misfit(graph) or next(self._unproved(graph), None)
        return _outcome(fault, "Every range and every error bound was recomputed.")

    def replay(self, model: Model, *inputs: Any) -> CheckResult:
        """Run the graph on one input in software binary32, and under the current profile.

        Accepted if every node has the same bits in both runs, and lies in its range.
        """
        graph = self._numbering(given_graph(model, example=inputs))
        fault = self._misfit(graph) or next(self._departures(graph, inputs), None)
        return _outcome(fault, "Every node has the bits of software binary32, within its range.")


def numerical_certificate(
    model: Model, lower: ArrayLike, upper: ArrayLike, *, example: Any = None
) -> NumericalCertificate:
    """Ranges and error bounds for all float32 inputs from `lower` to `upper`, rounded outward.

    These have the input's shape, or are flat. It is an InputError if a value may overflow or be
    NaN, or if the current profile leaves the order of one of the graph's sums open.
    """
    graph = given_graph(model, shapes_for(as_array(lower).shape), example)
    box, nodes = input_box(graph, lower, upper), [graph.nodes[index] for index in graph.inputs]
    ends = each_rounded(BINARY32.down, box.lower), each_rounded(BINARY32.up, box.upper)
    if not np.isfinite(ends).all() or any(node.dtype != "float32" for node in nodes):
        raise InputError("the inputs must be float32, and the box within its range")
    parts = np.split(np.array(ends, np.float32), np.cumsum([node.size for node in nodes])[:-1], 1)
    boxes = [Interval(*p.reshape(2, *node.shape)) for p, node in zip(parts, nodes, strict=True)]
    with naming(model):
        return NumericalCertificate._over(graph, boxes)


def _outcome(fault: str | None, success: str) -> CheckResult:
    reason = success if fault is None else f"The certificate is refused: {fault}."
    return CheckResult(fault is None, "float32", reason)

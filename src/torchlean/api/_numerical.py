"""Numerical certificates: the range of every float32 value, and the outputs' rounding error."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from torchlean._errors import InputError, located
from torchlean._files import FilePath, read_bytes, write_bytes
from torchlean._types import Array
from torchlean.api._arguments import given_graph, naming
from torchlean.api._bounds import input_box
from torchlean.api._check import CheckResult
from torchlean.checker._boxes import each_rounded
from torchlean.checker._ranges import node_ranges, rounded_up
from torchlean.floats._rounding import BINARY32
from torchlean.formats._container import pack, unpack
from torchlean.ir._graph import Graph, graph_digest, without_notes
from torchlean.ops._rule import Interval

_KIND, _VERSION = "numerical-certificate", 1


@dataclass(frozen=True, eq=False)
class NumericalCertificate:
    """Claims about a graph's reference execution, for every float32 input in a box."""

    ranges: Mapping[int, tuple[Array, Array]] = field(repr=False)
    """The least and the greatest values of each node but the constants, by its place in
    `graph.nodes`. Those of the inputs are the box."""
    errors: tuple[Array, ...]
    """For each output, a bound on |float32 result − real result|."""
    _graph_digest: str = field(repr=False)

    def save(self, path: FilePath) -> None:
        """`torchlean.load` reads it back from a name that ends in `.ranges`."""
        tables = {f"error.{number}": error for number, error in enumerate(self.errors)}
        for index, (lower, upper) in self.ranges.items():
            tables |= {f"lower.{index}": lower, f"upper.{index}": upper}
        write_bytes(path, pack(_KIND, _VERSION, tables, {"graph": self._graph_digest}))

    def check(self, model: Graph | FilePath) -> CheckResult:
        """Recompute everything from the box. Accepted if that implies each claim."""
        graph = self._numbering(given_graph(model))
        fault = self._misfit(graph) or next(self._unproved(graph), None)
        return _outcome(fault, "Every range and every error bound was recomputed.")

    def replay(self, model: Graph | FilePath, *inputs: Any) -> CheckResult:
        """Run the graph on one input in software binary32, and under the current profile.

        Accepted if every node has the same bits in both runs, and lies in its range.
        """
        graph = self._numbering(given_graph(model))
        fault = self._misfit(graph) or next(self._departures(graph, inputs), None)
        return _outcome(fault, "Every node has the bits of software binary32, within its range.")

    def _numbering(self, graph: Graph) -> Graph:
        """It may have been made for the same graph without its notes."""
        whole = len(self.ranges) == len(graph.nodes) - len(graph.values)
        return graph if whole else without_notes(graph)

    def _misfit(self, graph: Graph) -> str | None:
        if self._graph_digest != graph_digest(graph):
            return "it was made for another model"
        computed = {i: node for i, node in enumerate(graph.nodes) if i not in graph.values}
        wanted = {i: [(node.shape, node.dtype)] * 2 for i, node in computed.items()}
        found = {i: [(e.shape, e.dtype.name) for e in ends] for i, ends in self.ranges.items()}
        shapes = [graph.nodes[index].shape for index in graph.outputs]
        if found != wanted or [error.shape for error in self.errors] != shapes:
            return "its tables do not fit the graph's nodes"
        for lower, upper in map(self.ranges.__getitem__, graph.inputs):
            if not (np.isfinite(lower) & np.isfinite(upper) & (lower <= upper)).all():
                return "its box is empty or unbounded"
        return None

    def _unproved(self, graph: Graph) -> Iterator[str]:
        try:
            again = _certified(graph, [Interval(*self.ranges[index]) for index in graph.inputs])
        except InputError as error:
            yield str(error)
            return
        for index, (lower, upper) in again.ranges.items():
            if not self._holds(index, lower, upper):
                yield f"the range of {graph._label(index)} does not follow"
        for number, (claimed, found) in enumerate(zip(self.errors, again.errors, strict=True)):
            if not (claimed >= found).all():
                yield f"the error bound of output {number} does not follow"

    def _departures(self, graph: Graph, inputs: tuple[Any, ...]) -> Iterator[str]:
        from torchlean.backends import use  # verifying does not need the runtime
        from torchlean.runtime._call import call_graph

        every = replace(graph, outputs=tuple(sorted(self.ranges)))
        with use("ieee_cpu"):
            software = call_graph(every, inputs)
        for index, *runs in zip(every.outputs, software, call_graph(every, inputs), strict=True):
            soft, native = (run.numpy() for run in runs)
            if not self._holds(index, soft, soft):
                if index in graph.inputs:
                    raise InputError("the input lies outside the certificate's box")
                yield f"{graph._label(index)} leaves its range"
            if soft.tobytes() != native.tobytes():
                yield f"{graph._label(index)} has other bits than in software binary32"

    def _holds(self, index: int, lower: Array, upper: Array) -> bool:
        least, most = self.ranges[index]
        return bool(((least <= lower) & (upper <= most)).all())


def numerical_certificate(
    model: Graph | FilePath, lower: ArrayLike, upper: ArrayLike
) -> NumericalCertificate:
    """Ranges and error bounds for all float32 inputs from `lower` to `upper`, rounded outward.

    These have the input's shape, or are flat. It is an InputError if a value may overflow or be
    NaN, or if the current profile leaves the order of one of the graph's sums open.
    """
    graph = given_graph(model)
    box, nodes = input_box(graph, lower, upper), [graph.nodes[index] for index in graph.inputs]
    ends = each_rounded(BINARY32.down, box.lower), each_rounded(BINARY32.up, box.upper)
    if not np.isfinite(ends).all() or any(node.dtype != "float32" for node in nodes):
        raise InputError("the inputs must be float32, and the box within its range")
    parts = np.split(np.array(ends, np.float32), np.cumsum([node.size for node in nodes])[:-1], 1)
    boxes = [Interval(*p.reshape(2, *node.shape)) for p, node in zip(parts, nodes, strict=True)]
    with naming(model):
        return _certified(graph, boxes)


def read_numerical_certificate(path: FilePath) -> NumericalCertificate:
    data = read_bytes(path)
    with located(path):
        tables, header = unpack(_KIND, _VERSION, data)
        try:
            nodes = sorted(int(name[6:]) for name in tables if name.startswith("lower."))
            ranges = {i: (tables.pop(f"lower.{i}"), tables.pop(f"upper.{i}")) for i in nodes}
            errors = tuple(tables[f"error.{number}"] for number in range(len(tables)))
            return NumericalCertificate(ranges, errors, header["graph"])
        except (KeyError, ValueError):
            raise InputError("a damaged numerical certificate") from None


def _certified(graph: Graph, boxes: list[Interval]) -> NumericalCertificate:
    from torchlean.backends._profile import CURRENT

    for op in dict.fromkeys(node.op for node in graph.nodes if node.inputs):
        capsule = CURRENT.get().profile.select(op)
        if capsule.reduction == "implementation-defined":
            raise InputError(
                f"{capsule.name} sums in any order, and a certificate needs fixed-left"
            )
    found = node_ranges(graph, boxes)
    computed = (i for i in range(len(found)) if i not in graph.values)
    ranges = {i: (found[i].lower.copy(), found[i].upper.copy()) for i in computed}
    errors = tuple(rounded_up(found[index].error) for index in graph.outputs)
    return NumericalCertificate(ranges, errors, graph_digest(graph))


def _outcome(fault: str | None, success: str) -> CheckResult:
    reason = success if fault is None else f"The certificate is refused: {fault}."
    return CheckResult(fault is None, "float32", reason)

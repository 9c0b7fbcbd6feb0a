"""What a numerical certificate claims, how that is checked, and its file."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from torchlean._errors import InputError, located
from torchlean._files import FilePath, read_bytes, write_bytes
from torchlean._types import Array
from torchlean.formats._container import pack, unpack
from torchlean.ir._graph import Graph, graph_digest, without_notes
from torchlean.ir._interval import Interval
from torchlean.ranges._propagation import node_ranges, rounded_up

_KIND, _VERSION = "numerical-certificate", 1


@dataclass(frozen=True, eq=False)
class RangeClaims:
    ranges: Mapping[int, tuple[Array, Array]] = field(repr=False)
    """The least and the greatest values of each node but the constants, by its place in
    `graph.nodes`. Those of the inputs are the box."""
    errors: tuple[Array, ...]
    """For each output, a bound on |float32 result − real result|."""
    _graph_digest: str = field(repr=False)

    @classmethod
    def _over(cls, graph: Graph, boxes: list[Interval]) -> Self:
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
        return cls(ranges, errors, graph_digest(graph))

    @classmethod
    def _read(cls, path: FilePath) -> Self:
        data = read_bytes(path)
        with located(path):
            tables, header = unpack(_KIND, _VERSION, data)
            try:
                nodes = sorted(int(name[6:]) for name in tables if name.startswith("lower."))
                ranges = {i: (tables.pop(f"lower.{i}"), tables.pop(f"upper.{i}")) for i in nodes}
                errors = tuple(tables[f"error.{number}"] for number in range(len(tables)))
                return cls(ranges, errors, header["graph"])
            except (KeyError, ValueError):
                raise InputError("a damaged numerical certificate") from None

    def save(self, path: FilePath) -> None:
        """`torchlean.load` reads it back from a name that ends in `.ranges`."""
        tables = {f"error.{number}": error for number, error in enumerate(self.errors)}
        for index, (lower, upper) in self.ranges.items():
            tables |= {f"lower.{index}": lower, f"upper.{index}": upper}
        write_bytes(path, pack(_KIND, _VERSION, tables, {"graph": self._graph_digest}))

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
            again = self._over(graph, [Interval(*self.ranges[index]) for index in graph.inputs])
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

"""A claim and its certificate, as the integers that lean/Checker/Read.lean reads."""

from collections.abc import Iterable, Iterator, Mapping
from fractions import Fraction
from itertools import pairwise

import numpy as np

from torchlean._meter import ticking
from torchlean._types import Array
from torchlean.checker._certificate import LEAF, REFUTATION, UPPER_BOUND, Claims
from torchlean.ir._property import Constraint, Property, Region
from torchlean.lean._scalars import ONE, Scalar, ScalarKind, Scalars, Term, outside
from torchlean.relaxation._boxes import Boxes

_FULL_SLOPE = 2**24


def export(network: Scalars, prop: Property, tables: Mapping[str, Array]) -> bytes:
    """`tables` have the structure that `Proof` requires."""
    numbers = _Numbers()
    claim = _Claim(network, numbers).text(prop)
    certificate = _Certificate(network, numbers, tables, prop).text()
    return f"{numbers.text()}\n{claim}\n{certificate}\n".encode()


def _listed(items: Iterable[object]) -> str:
    words = list(map(str, ticking(items)))
    return " ".join([str(len(words)), *words])


class _Numbers(dict[float | Fraction, int]):
    """The place of each exact number in the table at the start."""

    def __missing__(self, number: float | Fraction) -> int:
        self[number] = len(self)
        return self[number]

    def text(self) -> str:
        ratios = (number.as_integer_ratio() for number in self)
        return _listed(f"{top < 0:d} {abs(top)} {bottom}" for top, bottom in ratios)


class _Claim:
    """The theorem trusts this part."""

    def __init__(self, network: Scalars, numbers: _Numbers) -> None:
        self._network, self._program, self._numbers = network, network.program, numbers

    def text(self, prop: Property) -> str:
        nodes, regions = map(self._node, self._network.nodes), map(self._region, prop._regions)
        return f"{self._program.rounding:d} {_listed(nodes)} {_listed(regions)}"

    def _terms(self, terms: Iterable[Term]) -> str:
        place = self._numbers
        return _listed(f"{place[weight]} {place[drift]} {node}" for weight, drift, node in terms)

    def _node(self, node: Scalar) -> str:
        if node.kind in (ScalarKind.SUM, ScalarKind.EXACT):
            return f"{node.kind:d} {self._terms(node.terms)}"
        return " ".join(map(str, (int(node.kind), *node.operands)))

    def _region(self, region: Region) -> str:
        ends: Iterable[tuple[float | Fraction, ...]] = zip(region.lower, region.upper, strict=True)
        if self._program.rounding:
            outward = np.concatenate(Boxes.around(region, self._program).bounds[0])
            if not np.isfinite(outward).all():
                raise outside("a box that reaches beyond float32")
            ends = outward.T.tolist()
        box = _listed(f"{self._numbers[low]} {self._numbers[high]}" for low, high in ends)
        clauses = (_listed(map(self._constraint, clause)) for clause in region.clauses)
        return f"{box} {_listed(clauses)}"

    def _constraint(self, constraint: Constraint) -> str:
        first = {"X": self._network.first[0], "Y": self._network.first[self._program.output]}
        parts = [(factor, first[side] + place) for (side, place), factor in constraint.terms]
        terms = (
            Term(value, self._program.rounding * drift, node)
            for (value, drift), node in (*parts, (constraint.bound.negated(), ONE))
        )
        return f"{self._terms(terms)} {constraint.strict:d}"


class _Certificate:
    """Nothing here is trusted. A hint that names nothing is left out."""

    def __init__(
        self, network: Scalars, numbers: _Numbers, tables: Mapping[str, Array], prop: Property
    ) -> None:
        self._network, self._numbers, self._tables = network, numbers, tables
        self._claims = Claims(tables)
        self._places = max(len(clause) for region in prop._regions for clause in region.clauses)

    def text(self) -> str:
        excess = (self._network.excess.get(node, 0) for node in range(len(self._network.nodes)))
        cases = reversed(list(self._cases()))
        return f"{_listed(self._layers())} {_listed(excess)} {_listed(cases)}"

    def _layers(self) -> Iterator[str]:
        program, end = self._network.program, 0
        for index, (first, step) in enumerate(zip(self._network.first, program.steps, strict=True)):
            if end < first:
                yield f"{end} {first - end} 0"
            end = first + step.size
            worth_tightening = index in program.splittable and index not in program.sharp
            yield f"{first} {step.size} {worth_tightening:d}"

    def _cases(self) -> Iterator[str]:
        claims, tables = self._claims, self._tables
        sides: list[list[str]] = [[] for _ in tables["node.split"]]
        refutations: list[list[str]] = [[] for _ in sides]
        columns = claims.node, claims.kind, claims.target, self._network.at(claims.target)
        rows = zip(*(c.tolist() for c in columns), self._weights(), self._hints(), strict=True)
        for case, kind, target, node, weights, hints in rows:
            if kind != REFUTATION:
                sides[case].append(f"{node} {kind == UPPER_BOUND:d} {hints}")
            elif target >= 0:
                refutations[case].append(f"{target} {weights} {hints}")
        nodes = self._network.at(tables["node.split"])
        for case, point in enumerate(tables["node.point"].tolist()):
            is_leaf = tables["node.split"][case] == LEAF
            split = "0" if is_leaf else f"1 {nodes[case]} {self._numbers[point]}"
            work = f"{_listed(sides[case])} {_listed(refutations[case])}"
            yield f"{tables['node.tighten'][case]} {work} {split}"

    def _weights(self) -> Iterator[str]:
        claim, place, value = self._claims.entries("weight")
        table, named = np.zeros((len(self._claims.kind), self._places)), place < self._places
        table[claim[named], place[named]] = value[named]
        return (_listed(map(self._numbers.__getitem__, row)) for row in table.tolist())

    def _hints(self) -> Iterator[str]:
        pairs = zip(self._by_node("slope"), self._by_node("multiplier"), strict=True)
        return map(" ".join, pairs)

    def _by_node(self, kind: str) -> Iterator[str]:
        """Each claim's hints of this kind, from the last node to the first."""
        claim, position, value = self._claims.entries(kind)
        node = self._network.at(position)
        order = np.lexsort((-node, claim))
        order = order[node[order] >= 0]
        if kind == "slope":
            values = (value[order].clip(0, 1) * _FULL_SLOPE).astype(int).tolist()
        else:
            values = [self._numbers[number] for number in value[order].tolist()]
        pairs = list(map("{} {}".format, node[order].tolist(), values))
        ends = np.searchsorted(claim[order], np.arange(len(self._claims.kind) + 1)).tolist()
        return (_listed(pairs[start:end]) for start, end in pairwise(ends))

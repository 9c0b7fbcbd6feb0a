"""A certificate's tables, validated against a program and indexed for replay."""

from collections.abc import Mapping

import numpy as np

from torchlean._types import Array
from torchlean.checker._certificate import HINT_KINDS, LEAF, REFUTATION, TABLE_TYPES
from torchlean.checker._pass import Hints
from torchlean.checker._program import Program
from torchlean.ops._rule import Entries


class Malformed(Exception):
    """The tables do not describe a proof about this program."""


def _require(condition: object, problem: str) -> None:
    if not np.all(np.asarray(condition)):
        raise Malformed(problem)


def spans(starts: Array, ends: Array) -> tuple[Array, Array]:
    """Every index in each range, and the number of its range."""
    owner = np.arange(len(starts)).repeat(ends - starts)
    return np.arange(len(owner)) + (ends - np.cumsum(ends - starts))[owner], owner


class Proof:
    """Node r is the root of region r; the i-th split's halves follow the roots as the i-th pair.

    Both halves of a split come from one point, so a gap between them cannot be written down.
    """

    def __init__(self, tables: Mapping[str, Array], program: Program, regions: int) -> None:
        self._program = program
        for name, dtype in TABLE_TYPES.items():
            table = tables[name]
            _require(table.dtype == dtype and table.ndim == 1, f"{name} has the wrong type")
            _require(np.isfinite(table), f"{name} holds NaN or infinite values")
        self._read_nodes(tables, regions)
        self._read_claims(tables)
        self._hints = {kind: self._read_hints(tables, kind) for kind in HINT_KINDS}

    def _read_nodes(self, tables: Mapping[str, Array], regions: int) -> None:
        split = tables["node.split"]
        self.point, self.tighten = tables["node.point"], tables["node.tighten"] != 0
        _require(len(split) == len(self.point) == len(self.tighten), "node tables differ in length")
        self.is_leaf = split == LEAF
        inner = np.flatnonzero(~self.is_leaf)
        _require(len(split) == regions + 2 * len(inner), "the tree has missing or surplus nodes")
        self.first_half = np.zeros(len(split), np.int64)
        self.first_half[inner] = regions + 2 * np.arange(len(inner))
        _require(self.first_half[inner] > inner, "the tree has a cycle")
        self.split_step, self.split_element = self._program.locate(split)
        self._require_splittable(self.split_step[inner], "a split")

    def _read_claims(self, tables: Mapping[str, Array]) -> None:
        node, self.kind, self.target = (tables[f"claim.{k}"] for k in ("node", "kind", "target"))
        _require(len(node) == len(self.kind) == len(self.target), "claim tables differ in length")
        _require((node >= 0) & (node < len(self.point)), "a claim belongs to no node")
        _require(np.diff(node) >= 0, "the claims are not in the order of their nodes")
        _require(self.kind <= REFUTATION, "a claim is of no known kind")
        self._first_claim = np.searchsorted(node, np.arange(len(self.point) + 1))
        self.claim_step, self.claim_element = self._program.locate(self.target)
        self._require_splittable(self.claim_step[self.kind != REFUTATION], "a tightened bound")

    def _read_hints(self, tables: Mapping[str, Array], kind: str) -> tuple[Array, Array, Array]:
        count, position, value = (tables[f"{kind}.{k}"] for k in ("count", "position", "value"))
        first = np.concatenate([[0], np.cumsum(count, dtype=np.int64)])
        _require(
            len(count) == len(self.kind) and first[-1] == len(position) == len(value),
            f"{kind} tables differ in length",
        )
        falls = np.flatnonzero(position[1:] <= position[:-1]) + 1
        _require(np.isin(falls, first), f"a claim's {kind}s are not in increasing order")
        return first, position, value

    def _require_splittable(self, steps: Array, what: str) -> None:
        problem = f"{what} is neither on an input nor on the argument of a nonlinearity"
        _require(np.isin(steps, self._program.splittable), problem)

    def claims(self, nodes: Array) -> tuple[Array, Array]:
        """The claims of these nodes, and which of the nodes each belongs to."""
        return spans(self._first_claim[nodes], self._first_claim[nodes + 1])

    def clauses(self, claims: Array, count: int) -> Array:
        target: Array = self.target[claims]
        _require((target >= 0) & (target < count), "a refutation names no clause")
        return target

    def weights(self, claims: Array, places: int) -> Array:
        row, place, value = self._entries("weight", claims)
        _require((place < places) & (value >= 0), "a weight is negative or names no constraint")
        matrix = np.zeros((len(claims), places))
        matrix[row, place] = value
        return matrix

    def hints(self, claims: Array) -> Hints:
        return Hints(self._by_step("slope", claims), self._by_step("multiplier", claims))

    def _entries(self, kind: str, claims: Array) -> Entries:
        first, position, value = self._hints[kind]
        index, row = spans(first[claims], first[claims + 1])
        return Entries(row, position[index].astype(np.int64), value[index].astype(np.float64))

    def _by_step(self, kind: str, claims: Array) -> dict[int, Entries]:
        row, position, value = self._entries(kind, claims)
        step, element = self._program.locate(position)
        _require(step >= 0, f"a {kind} belongs to no tensor of the model")
        masks = ((index, step == index) for index in np.flatnonzero(np.bincount(step)).tolist())
        return {index: Entries(row[here], element[here], value[here]) for index, here in masks}

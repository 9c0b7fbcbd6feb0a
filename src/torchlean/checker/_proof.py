"""A certificate's tables, validated against a program and cut up for replay."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from torchlean._types import Array
from torchlean.checker._certificate import (
    BACKWARD,
    BY_CLAUSE,
    FORWARD,
    HINT_KINDS,
    IN_CONE,
    INHERITED,
    LEAF,
    SHAVE_UPPER,
    TABLE_TYPES,
    Claims,
    spans,
)
from torchlean.relaxation._pass import Hints, by_step
from torchlean.relaxation._program import Program
from torchlean.relaxation._rule import Entries

IDLE = 2 * IN_CONE
"""The method of a node that only splits."""


class Malformed(Exception):
    """The tables do not describe a proof about this program."""


def _require(condition: object, problem: str) -> None:
    if not np.all(np.asarray(condition)):
        raise Malformed(problem)


class Excerpt(NamedTuple):
    """What a certificate says at some nodes. Its claims count nodes within the excerpt."""

    is_root: Array
    backward: Array
    split: Array
    point: Array
    first_half: Array
    claims: Claims


class Proof:
    """Node r is the root of region r; the i-th split's halves follow the roots as the i-th pair.

    Both halves of a split come from one point, so a gap between them cannot be written down.
    """

    def __init__(self, tables: Mapping[str, Array], program: Program, regions: int) -> None:
        self._tables, self._program, self._regions = tables, program, regions
        for name, dtype in TABLE_TYPES.items():
            table = tables[name]
            _require(table.dtype == dtype and table.ndim == 1, f"{name} has the wrong type")
            _require(np.isfinite(table), f"{name} holds NaN or infinite values")
        self._first_half = self._read_tree()
        self._claims = Claims(tables)
        self._first_claim = self._read_claims()
        for kind in HINT_KINDS:
            self._validate_hints(kind)

    def excerpt(self, nodes: Array) -> Excerpt:
        index, owner = spans(self._first_claim[nodes], self._first_claim[nodes + 1])
        tighten, split, point = (
            self._tables[f"node.{k}"][nodes] for k in ("tighten", "split", "point")
        )
        claims = self._claims.take(index).at(owner)
        is_root, backward = nodes < self._regions, tighten & BACKWARD != 0
        return Excerpt(is_root, backward, split, point, self._first_half[nodes], claims)

    def methods(self, nodes: Array) -> Array:
        """Nodes that are bounded together must agree in these flags."""
        flags, split = (self._tables[f"node.{k}"][nodes] for k in ("tighten", "split"))
        is_silent = self._first_claim[nodes] == self._first_claim[nodes + 1]
        is_idle = is_silent & (flags == INHERITED) & (split != LEAF)
        return np.where(is_idle, IDLE, flags & (FORWARD | INHERITED | IN_CONE))

    @property
    def inherits(self) -> bool:
        return bool((self._tables["node.tighten"] & INHERITED).any())

    def _columns(self, *names: str) -> list[Array]:
        columns = [self._tables[name] for name in names]
        _require(len(set(map(len, columns))) == 1, f"{' and '.join(names)} differ in length")
        return columns

    def _read_tree(self) -> Array:
        split, _, tighten = self._columns("node.split", "node.point", "node.tighten")
        _require(tighten < 2 * IN_CONE, "a node is bounded by no known method")
        _require(tighten[: self._regions] & INHERITED == 0, "a root has nothing to inherit")
        inner = np.flatnonzero(split != LEAF)
        complete = len(split) == self._regions + 2 * len(inner)
        _require(complete, "the tree has missing or surplus nodes")
        first_half = np.zeros(len(split), np.int64)
        first_half[inner] = self._regions + 2 * np.arange(len(inner))
        _require(first_half[inner] > inner, "the tree has a cycle")
        self._require_splittable(split[(split != LEAF) & (split != BY_CLAUSE)], "a split")
        return first_half

    def _read_claims(self) -> Array:
        counts = (f"{kind}.count" for kind in HINT_KINDS)
        own = (f"claim.{column}" for column in ("node", "kind", "target", "point"))
        node, kind, target, *_ = self._columns(*own, *counts)
        _require((node >= 0) & (node < len(self._first_half)), "a claim belongs to no node")
        _require(np.diff(node) >= 0, "the claims are not in the order of their nodes")
        _require(kind <= SHAVE_UPPER, "a claim is of no known kind")
        self._require_splittable(target[~self._claims.is_on_a_clause], "a tightened bound")
        return np.searchsorted(node, np.arange(len(self._first_half) + 1))

    def _validate_hints(self, kind: str) -> None:
        position, _ = self._columns(f"{kind}.position", f"{kind}.value")
        first = self._claims.first_entry(kind)
        _require(first[-1] == len(position), f"{kind}.count does not add up")
        falls = np.flatnonzero(position[1:] <= position[:-1]) + 1
        _require(np.isin(falls, first), f"a claim's {kind}s are not in increasing order")

    def _require_splittable(self, positions: Array, what: str) -> None:
        problem = f"{what} is neither on an input nor on the argument of a nonlinearity"
        _require(np.isin(self._program.locate(positions)[0], self._program.splittable), problem)


def read_hints(claims: Claims, program: Program) -> Hints:
    def read(kind: str) -> dict[int, Entries]:
        found = by_step(program, *claims.entries(kind))
        _require(-1 not in found, f"a {kind} belongs to no tensor of the model")
        return found

    return Hints(read("slope"), read("multiplier"))


def read_clauses(claims: Claims, first: Array, count: Array) -> Array:
    """Their numbers in the goal, given those of each claim's region."""
    _require((claims.target >= 0) & (claims.target < count), "there is no such clause")
    return np.asarray(first + claims.target)


def read_weights(claims: Claims, places: int) -> Array:
    """(claims, places): the weight of each constraint of a clause."""
    row, place, value = claims.entries("weight")
    _require((place < places) & (value >= 0), "a weight is negative or names no constraint")
    matrix = np.zeros((len(claims.target), places))
    matrix[row, place] = value
    return matrix

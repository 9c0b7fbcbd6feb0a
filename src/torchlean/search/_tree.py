"""Collecting splits and claims as the search finds them, and laying them out as a certificate."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from torchlean._types import Array
from torchlean.checker._certificate import BY_CLAUSE, INHERITED, LEAF, TABLE_TYPES, Claims
from torchlean.relaxation._boxes import Sides

_EVERY_CLAUSE = 2.0**40


class _Splits(NamedTuple):
    node: Array
    position: Array
    point: Array
    first_half: Array


class Tree:
    """The proofs of a goal's regions. Their roots are the first nodes."""

    def __init__(self, roots: int) -> None:
        self.roots = self.size = roots
        self.nbytes = 0
        self._splits: list[_Splits] = []
        self._flags: list[tuple[Array, Array]] = []
        self._claims: list[Claims] = []

    def record(self, nodes: Array, flags: Array | int, claims: Claims | None = None) -> None:
        """`flags` say how the nodes were bounded."""
        self._flags.append((nodes, np.broadcast_to(flags, nodes.shape)))
        if claims is not None:
            self.claim(claims)

    def claim(self, claims: Claims) -> None:
        if len(claims.node):
            self._claims.append(claims)
            self.nbytes += claims.nbytes

    def split(self, nodes: Array, positions: Array, points: Array) -> Array:
        """The first of each node's two new halves."""
        first_half = self.size + 2 * np.arange(len(nodes))
        self._splits.append(_Splits(nodes, positions, points, first_half))
        self.size += 2 * len(nodes)
        self.nbytes += 100 * len(nodes)
        return first_half

    def go_on(self, nodes: Array) -> Array:
        """For each, a node that has the same case, with what was claimed so far.

        It is the half of a split that gets every clause.
        """
        first = self.split(
            nodes, np.full(len(nodes), BY_CLAUSE), np.full(len(nodes), _EVERY_CLAUSE)
        )
        self.record(first + 1, INHERITED)
        return first

    def chain(self, nodes: Array, sides: Sides, positions: Array, points: Array) -> Array:
        """Split each side off its case in turn. Returns those halves, and moves `nodes` on."""
        left = self.size + 2 * np.arange(len(points)) + ~sides.is_upper
        starts = np.diff(sides.box, prepend=-1) != 0
        splitting = np.where(starts, nodes[sides.box], np.roll(left, 1))
        self.record(splitting, INHERITED)
        ends = np.roll(starts, -1)
        nodes[sides.box[ends]] = left[ends]
        return np.asarray(self.split(splitting, positions, points) + sides.is_upper)

    def graft(self, other: "Tree", nodes: Array) -> Array:
        """Take in a tree whose roots are these nodes. Returns the numbers of all of its nodes."""
        number = np.concatenate([nodes, self.size + np.arange(other.size - other.roots)])
        for splits in other._splits:
            self.split(number[splits.node], splits.position, splits.point)
        self._flags += [(number[own], flags) for own, flags in other._flags]
        self._claims += [claims.at(number[claims.node]) for claims in other._claims]
        self.nbytes += sum(claims.nbytes for claims in other._claims)
        return number

    def ancestry(self, nodes: Array) -> Iterator[tuple[Array, Array, Array, Array]]:
        """Level by level: which of the nodes, and the position, side and point of the split."""
        parent, position, point, _ = map(np.concatenate, zip(*self._splits, strict=True))
        case = np.arange(len(nodes))
        while (below := nodes >= self.roots).any():
            split, half = np.divmod(nodes[below] - self.roots, 2)
            case, nodes = case[below], parent[split]
            yield case, position[split], 2 * half - 1, point[split]

    def forget(self, leaves: Array) -> None:
        """Drop what these leaves claimed, so that they can be tried again."""
        kept = [~np.isin(nodes, leaves) for nodes, _ in self._flags]
        self._flags = [(n[k], flags[k]) for (n, flags), k in zip(self._flags, kept, strict=True)]
        self._claims = [
            part.take(np.flatnonzero(~np.isin(part.node, leaves))) for part in self._claims
        ]


class Layout(NamedTuple):
    tables: dict[str, Array]
    tree: Array
    local: Array
    """For each node of the certificate: its tree, and its number there."""

    def places_in(self, later: "Layout") -> Array:
        """Of its nodes, after the trees have grown."""
        order = np.lexsort((later.local, later.tree))
        first = np.searchsorted(later.tree[order], self.tree)
        return np.asarray(order[first + self.local])


def lay_out(trees: Sequence[Tree]) -> Layout:
    """Number the nodes breadth first, as the format requires."""
    sizes = np.array([tree.size for tree in trees])
    offsets = np.cumsum(sizes) - sizes
    split, point = np.full(sizes.sum(), LEAF), np.zeros(sizes.sum())
    first_half, tighten = np.zeros_like(split), np.zeros(len(split), np.uint8)
    claims = []
    for own, offset in zip(trees, offsets, strict=True):
        for splits in own._splits:
            at = splits.node + offset
            split[at], point[at] = splits.position, splits.point
            first_half[at] = splits.first_half + offset
        for nodes, flags in own._flags:
            tighten[nodes + offset] = flags
        claims += [part.at(part.node + offset) for part in own._claims]

    levels = [np.concatenate([o + np.arange(t.roots) for t, o in zip(trees, offsets, strict=True)])]
    while len(inner := levels[-1][split[levels[-1]] != LEAF]):
        levels.append((first_half[inner, None] + [0, 1]).ravel())
    order = np.concatenate(levels)
    joined = Claims.joined(claims)
    joined = joined.at(np.argsort(order)[joined.node])
    tables = joined.take(np.argsort(joined.node, kind="stable")).tables
    tables |= {
        "node.split": split[order],
        "node.point": point[order],
        "node.tighten": tighten[order],
    }
    tree = np.arange(len(trees)).repeat(sizes)[order]
    typed: dict[str, Array] = {
        name: tables[name].astype(dtype, copy=False) for name, dtype in TABLE_TYPES.items()
    }
    return Layout(typed, tree, order - offsets[tree])

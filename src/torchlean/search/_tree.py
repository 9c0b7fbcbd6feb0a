"""Collecting splits and claims as the search finds them, and laying them out as a certificate."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from torchlean._types import Array
from torchlean.checker._certificate import HINT_KINDS, LEAF, REFUTATION, TABLE_TYPES, Claims
from torchlean.relaxation._boxes import pick
from torchlean.relaxation._pass import BoundPass
from torchlean.relaxation._rule import Entries
from torchlean.search._advice import advice
from torchlean.search._ascent import Evaluation, Rows


def claims_of(
    bounds: BoundPass,
    batch: Rows,
    found: Evaluation,
    chosen: Array,
    kind: Array,
    target: Array,
) -> Claims:
    """The chosen rows as claims at their boxes, without the hints that make no difference."""
    steps = bounds.program.steps
    hints: dict[str, list[Entries]] = {kind: [] for kind in HINT_KINDS}

    def add(name: str, entries: Entries, step: int | None, matters: Array) -> None:
        kept = np.flatnonzero(matters & chosen[entries.row])
        row, element, value = (column[kept] for column in entries)
        if step is not None:
            element = steps[step].start + (bounds.kept[step][element] if bounds.kept else element)
        hints[name].append(Entries(row, element, value))

    for step in found.slope_gradients:
        slopes = batch.hints.slopes[step]
        used = advice(steps[step].rule).uses_slopes(found.weights[step][slopes.row, slopes.element])
        default = advice(steps[step].rule).default_slopes(bounds.tables[step])
        default = pick(default, batch.box[slopes.row], slopes.element)
        add("slope", slopes, step, used & (slopes.value != default))
    for step, multipliers in batch.hints.multipliers.items():
        add("multiplier", multipliers, step, multipliers.value != 0)
    row, place = np.nonzero(batch.weights)
    add("weight", Entries(row, place, batch.weights[row, place]), None, kind[row] >= REFUTATION)

    tables = {
        "claim.node": batch.box[chosen],
        "claim.kind": kind[chosen],
        "claim.target": target[chosen],
    }
    nothing = Entries(*np.zeros((3, 0), int))
    for name, pieces in hints.items():
        row, position, value = map(np.concatenate, zip(nothing, *pieces, strict=True))
        order = np.argsort(row << 32 | position, kind="stable")
        tables[f"{name}.count"] = np.bincount(row, minlength=len(chosen))[chosen]
        tables[f"{name}.position"], tables[f"{name}.value"] = position[order], value[order]
    return Claims(tables)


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
        self._flags: list[tuple[Array, int]] = []
        self._claims: list[Claims] = []

    def record(self, nodes: Array, flags: int, claims: Claims) -> None:
        """`flags` say how the nodes were bounded."""
        self._flags.append((nodes, flags))
        self._claims.append(claims)
        self.nbytes += sum(table.nbytes for table in claims.tables.values())

    def split(self, nodes: Array, positions: Array, points: Array) -> Array:
        """The first of each node's two new halves."""
        first_half = self.size + 2 * np.arange(len(nodes))
        self._splits.append(_Splits(nodes, positions, points, first_half))
        self.size += 2 * len(nodes)
        self.nbytes += 100 * len(nodes)
        return first_half

    def ancestry(self, nodes: Array) -> Iterator[tuple[Array, Array, Array]]:
        """Level by level up to the root: which of the nodes, the split's position, and its side."""
        parent, position, _, _ = map(np.concatenate, zip(*self._splits, strict=True))
        case = np.arange(len(nodes))
        while (below := nodes >= self.roots).any():
            split, half = np.divmod(nodes[below] - self.roots, 2)
            case, nodes = case[below], parent[split]
            yield case, position[split], 2 * half - 1

    def forget(self, leaves: Array) -> None:
        """Drop what these leaves claimed, so that they can be tried again."""
        self._flags = [(nodes[~np.isin(nodes, leaves)], flags) for nodes, flags in self._flags]
        self._claims = [
            part.take(np.flatnonzero(~np.isin(part.node, leaves))) for part in self._claims
        ]


class Layout(NamedTuple):
    tables: dict[str, Array]
    local: Array
    """For each node of the certificate, its number in its own tree."""


def lay_out(trees: Sequence[Tree]) -> Layout:
    """Number the nodes breadth first, as the format requires."""
    sizes = np.array([tree.size for tree in trees])
    offsets = np.cumsum(sizes) - sizes
    split, point = np.full(sizes.sum(), LEAF), np.zeros(sizes.sum())
    first_half, tighten = np.zeros_like(split), np.zeros(len(split), np.uint8)
    claims = []
    for tree, offset in zip(trees, offsets, strict=True):
        for splits in tree._splits:
            at = splits.node + offset
            split[at], point[at] = splits.position, splits.point
            first_half[at] = splits.first_half + offset
        for nodes, flags in tree._flags:
            tighten[nodes + offset] = flags
        claims += [part.at(part.node + offset) for part in tree._claims]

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
    typed: dict[str, Array] = {
        name: tables[name].astype(dtype, copy=False) for name, dtype in TABLE_TYPES.items()
    }
    return Layout(typed, order - offsets.repeat(sizes)[order])

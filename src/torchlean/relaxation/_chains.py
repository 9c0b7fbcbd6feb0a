"""Finding the nodes that a runtime may fold into one dot product."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from torchlean._meter import tick
from torchlean.ops._kind import Kind
from torchlean.relaxation._semantics import DOTS
from torchlean.relaxation._structure import Structure


@dataclass
class Chain:
    dot: int
    before: list[int] = field(default_factory=list)
    """Scalings of an operand by one number."""
    scalings: list[int] = field(default_factory=list)
    additions: list[int] = field(default_factory=list)
    """A BatchNorm is both."""
    reach: float = 1.0
    """The most by which any of the factors together can stretch a number."""
    inverse_variance: float = 0.0
    """The largest of each BatchNorm, added up."""
    short_roundings: int = 0
    """Of a folded weight or bias, if it is stored in a short format."""


def chains(structure: Structure, every_sum: bool) -> Iterator[Chain]:
    """Without `every_sum`, those whose addends the lowering counts among the terms are left out."""
    for index in range(len(structure.nodes)):
        if structure.kind(index) in DOTS and not structure.is_static[index]:
            chain = Chain(index)
            _add_scaled_operands(structure, chain)
            is_direct = _add_what_follows(structure, chain)
            norms = len({*chain.scalings} & {*chain.additions})
            chain.short_roundings += 2 * len(chain.scalings) + 4 * norms
            chain.short_roundings += max(len(chain.additions) - 1, 0)
            if chain.before or chain.scalings or (chain.additions and (every_sum or not is_direct)):
                yield chain


def _factor(structure: Structure, index: int) -> int | None:
    """The static operand of a product, or the static divisor."""
    kind, operands = structure.kind(index), structure.nodes[index].inputs
    candidates = operands if kind is Kind.PRODUCT else operands[1:] * (kind is Kind.QUOTIENT)
    return next((at for at in candidates if structure.is_static[at]), None)


def _add_scaled_operands(structure: Structure, chain: Chain) -> None:
    if structure.kind(chain.dot) is not Kind.MATRIX_PRODUCT:
        return
    for at in structure.operands(chain.dot):
        while not structure.is_static[at] and (factor := _factor(structure, at)) is not None:
            if (number := structure.number(factor)) is None:
                break
            chain.before.append(at)
            chain.short_roundings += 2
            chain.reach *= max(abs(number), 1 / abs(number)) ** 2 if number else math.inf
            (at,) = (x for x in structure.operands(at) if not structure.is_static[x])


def _add_what_follows(structure: Structure, chain: Chain) -> bool:
    """Whether each node is read once, with nothing but reshapes in between."""
    nodes, current, is_direct = structure.nodes, [chain.dot], True
    convolves = structure.kind(chain.dot) is Kind.CONVOLUTION  # else only one number is folded in
    while True:
        tick()
        uses = sorted({use for at in current for use in structure.uses(at)})
        # Several that do the same may be merged into one first.
        if len({nodes[use].op for use in uses}) != 1:
            return is_direct
        kind, factors = structure.kind(uses[0]), [_factor(structure, use) for use in uses]
        if kind is Kind.FIXED_NORM and all(_is_fixed(structure, use) for use in uses):
            chain.scalings += uses
            chain.additions += uses
            for use in uses:
                _add_norm(structure, chain, use)
        elif kind is Kind.SIGNED_SUM and nodes[uses[0]].op == "add" and _may_merge(structure, uses):
            chain.additions += uses
            is_direct &= len(uses) == 1 and _is_absorbed(structure, current[0], uses[0])
        elif all(at is not None and (convolves or nodes[at].size == 1) for at in factors):
            chain.scalings += uses
            for factor in factors:
                sizes = np.abs(structure.value(factor or 0).astype(float))
                least = max(sizes.min(), np.finfo(float).tiny)
                chain.reach *= max(1, 1 / least if kind is Kind.QUOTIENT else sizes.max())
        else:
            return is_direct
        current = uses


def _may_merge(structure: Structure, sums: list[int]) -> bool:
    addends = [[x for x in structure.operands(at) if not structure.is_static[x]] for at in sums]
    return len({tuple(sorted(structure.nodes[x].op for x in row)) for row in addends}) == 1


def _is_absorbed(structure: Structure, source: int, total: int) -> bool:
    nodes = structure.nodes
    while len(structure.readers[source]) == 1 and source not in structure.graph.outputs:
        (reader,) = structure.readers[source]
        if reader == total:
            return nodes[source].size == nodes[total].size and len({*nodes[total].inputs}) == 2
        if nodes[reader].op != "reshape":
            break
        source = reader
    return False


def _is_fixed(structure: Structure, norm: int) -> bool:
    return all(structure.is_static[at] for at in structure.nodes[norm].inputs[1:])


def _add_norm(structure: Structure, chain: Chain, norm: int) -> None:
    node = structure.nodes[norm]
    weight, variance = (structure.value(node.inputs[at]).astype(float) for at in (1, 4))
    least = max(variance.min() + node.attributes["eps"], np.finfo(float).tiny)
    chain.reach *= max(1, np.abs(weight).max()) * max(1, least**-0.5)
    chain.inverse_variance += 1 / least

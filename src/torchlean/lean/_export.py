"""A claim and its certificate, as the words that lean/Checker/Read.lean reads."""

from collections.abc import Mapping
from itertools import pairwise

import numpy as np

from torchlean._meter import reserve
from torchlean._types import Array
from torchlean.checker._certificate import BY_CLAUSE, HINT_KINDS, LEAF, Claims
from torchlean.floats._rounding import BINARY64
from torchlean.ir._ball import Ball
from torchlean.ir._property import Constraint, Property, Region
from torchlean.lean._network import Network
from torchlean.lean._words import bits, floats, interleaved, listed, nats, outside, rational
from torchlean.relaxation._boxes import Boxes, each_rounded
from torchlean.relaxation._roundoff import ETA, u

_ROOT = 256
"""Beside the flags of `node.tighten`."""


def export(network: Network, prop: Property, tables: Mapping[str, Array]) -> bytes:
    """`tables` have the structure that `Proof` requires."""
    certificate = _layers(network) + _cases(network, tables, len(prop._regions))
    return claim(network, prop) + certificate


def claim(network: Network, prop: Property) -> bytes:
    """The theorem trusts this part."""
    regions = listed(_region(network, region) for region in prop._regions)
    return listed(network.nodes.blocks) + regions


def _region(network: Network, region: Region) -> bytes:
    box = np.concatenate(Boxes.around(region, network.program).bounds[0])
    if not np.isfinite(box).all():
        raise outside("a box that reaches beyond float32")
    balls = [] if region.ball is None else [_ball(region.ball, network.program.rounding)]
    # Clauses share their constraints, which are slow to hash.
    constraints = {id(item): item for clause in region.clauses for item in clause}
    numbers = {key: number for number, key in enumerate(constraints)}
    clauses = ([len(clause), *(numbers[id(item)] for item in clause)] for clause in region.clauses)
    written = listed(_constraint(network, item) for item in constraints.values())
    return nats(box.shape[1]) + floats(box.T) + listed(balls) + written + listed(map(nats, clauses))


def _ball(ball: Ball, rounding: bool) -> bytes:
    """It grows to hold its points when they, and its centre, are rounded."""
    if ball.norm not in ("l1", "l2"):
        raise outside(f"the region '{ball.norm}'")
    centre = np.array(each_rounded(BINARY64.nearest, ball.centre))
    relative = 2 * u * rounding + 2 * BINARY64.roundoff
    blur = np.linalg.norm(relative * np.abs(centre) + 2 * ETA, 2 if ball.norm == "l2" else 1)
    radius = BINARY64.up(ball.radius) * (1 + 2 * relative) + 1.001 * blur
    return nats(ball.norm == "l2") + floats(centre, radius)


def _constraint(network: Network, constraint: Constraint) -> bytes:
    nodes = {"X": network.steps[0], "Y": network.steps[network.program.output]}
    terms = [(factor, nodes[side][place]) for (side, place), factor in constraint.terms]
    summands = []
    for (value, drift), node in (*terms, (constraint.bound.negated(), network.nodes.one)):
        drift *= network.program.rounding
        summands.append(rational(value - drift) + rational(value + drift) + nats(node))
    return listed(summands) + nats(constraint.strict)


def _layers(network: Network) -> bytes:
    program = network.program
    steps = (network.steps[index] for index in program.splittable if index not in program.sharp)
    worthwhile = {int(nodes[0]) for nodes in steps if len(nodes)}
    blocks = pairwise(network.nodes.starts)
    return listed(nats([first, end - first, first in worthwhile]) for first, end in blocks)


def _cases(network: Network, tables: Mapping[str, Array], regions: int) -> bytes:
    """From the last to the first. Nothing here is trusted, and a hint on nothing is left out."""
    reserve(24 * sum(table.nbytes for table in tables.values()))
    claims = Claims(tables)
    claims = claims.take(np.lexsort((claims.target, -claims.node)))
    targets = np.where(claims.is_on_a_clause, claims.target, network.at(claims.target))
    hints = (run for kind in HINT_KINDS for run in _hints(network, claims, kind))
    words, lengths = interleaved(
        (claims.kind, 1), (targets, 1), (bits(claims.point.astype(float)), 1), *hints
    )

    split, point = tables["node.split"], tables["node.point"]
    flags = tables["node.tighten"] + _ROOT * (np.arange(len(split)) < regions)
    kind = np.select([split == LEAF, split == BY_CLAUSE], [0, 2], 1)
    clauses = np.floor(point + 1).clip(0, 2**62).astype(np.int64)
    target = np.where(split == BY_CLAUSE, clauses, network.at(split).clip(0))
    counts = np.bincount(claims.node, minlength=len(split))
    heads = np.stack([kind, target, bits(point), flags, counts], 1)[::-1]
    cases, _ = interleaved(
        (heads.ravel(), heads.shape[1]),
        (words, np.bincount(claims.node, lengths, len(split))[::-1]),
    )
    return nats(len(split)) + cases.tobytes()


def _hints(network: Network, claims: Claims, kind: str) -> list[tuple[Array, Array | int]]:
    claim, position, value = claims.entries(kind)
    node = position if kind == "weight" else network.at(position)
    order = np.argsort(claim * (node.max(initial=0) + 2) + node, kind="stable")
    order = order[node[order] >= 0]
    counts = np.bincount(claim[order], minlength=len(claims.kind))
    return [(counts, 1), (node[order], counts), (bits(value[order]), counts)]

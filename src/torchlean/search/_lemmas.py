"""Tightening a side further than any linear bound can, by contradiction.

Suppose that a neuron passes some point. Few runs are then left, so the earlier intervals can be
shaved, and with those the neuron's bound may stop short of the point. In the tree this is a split,
one half of which is empty.
"""

from typing import NamedTuple

import numpy as np

from torchlean._types import Array
from torchlean.checker._certificate import INHERITED, Claims
from torchlean.ir._interval import Interval
from torchlean.relaxation._boxes import Boxes, Sides, pick
from torchlean.relaxation._pass import BoundPass, Inheritance, both_sides
from torchlean.search._branching import splits_at
from torchlean.search._columns import score_columns, slope_columns
from torchlean.search._frontier import narrowed_boxes
from torchlean.search._objectives import Cuts, Memory, Objectives, Scoring
from torchlean.search._optimiser import Optimiser
from torchlean.search._shaving import Zeal, matters, shave, untried
from torchlean.search._tighten import claims_on_sides, objectives_on_sides
from torchlean.search._tree import Tree

_AT_ONCE = 256  # sides
_SHARE_OF_ROOM = 1 / 16  # for their hints
_ZEAL = Zeal(most=30, cover=10.0, fewest=1, again=-8, least_gain=0.015)
_FIRST_ITERATIONS, _ITERATIONS, _PACE = 12, 4, 0.5
_AIM, _HALF_AIM = 0.66, 3  # of what the relaxations cost a bound; so many rounds aim half as far
_PATIENCE = 1 / 3  # of the rounds: an aim that takes longer at the last gain comes nearer,
_YIELD = 2.2  # by this many rounds' share of the way
_MARGIN, _LEAST_GAIN = 1e-3, 0.01  # of an interval


class _Proofs(NamedTuple):
    """Their claims are at the numbers of their sides."""

    bound: Array
    """On sign·element."""
    rounds: list[Claims]
    last: Claims


def tighten_by_lemmas(
    optimise: Optimiser, inherited: Inheritance, step: int, rounds: int, tree: Tree, nodes: Array
) -> None:
    """The cases are at these `nodes` of the tree, and move on to the halves that are left."""
    bounds = optimise.bounds
    if step in bounds.program.sharp:
        return
    sides = both_sides(bounds.loose(step))
    ends = Interval(*(pick(end, sides.box, sides.element) for end in bounds.bounds[step]))
    first = score_columns(bounds.program).spans[step].start
    position, kink, _ = splits_at(bounds, sides.box, first + sides.element)
    sign, width = np.where(sides.is_upper, -1, 1).astype(np.float32), ends.upper - ends.lower
    known = sign * np.where(sides.is_upper, ends.upper, ends.lower)
    chosen = np.flatnonzero(matters(ends, kink, sides.is_upper))
    for start in range(0, len(chosen), _AT_ONCE):
        part = chosen[start : start + _AT_ONCE]
        own, margin = sides.take(part), _MARGIN * width[part]
        enough = (sign * kink)[part].astype(np.float32) + 2 * margin
        if (room := _SHARE_OF_ROOM * bounds.budget.plan.room - tree.nbytes) <= 0:
            return
        proofs = _prove(optimise, inherited, step, own, enough, rounds, room)
        bound = proofs.bound - margin
        gains = (bound > known[part] + _LEAST_GAIN * width[part]) | (proofs.bound >= enough)
        if gains.any():
            bounds.narrow(step, own.take(gains), bound[gains])
            point = (sign[part] * bound)[gains]
            halves = tree.chain(nodes, own.take(gains), position[part][gains], point)
            _write_out(tree, halves, gains, proofs)


def _write_out(tree: Tree, halves: Array, kept: Array, proofs: _Proofs) -> None:
    """In the halves of the lemmas that are kept."""
    node = np.full(len(kept), -1)
    node[kept] = halves
    for claims in (*proofs.rounds, proofs.last):
        own = claims.take(np.flatnonzero(kept[claims.node]))
        making = np.unique(own.node)
        tree.record(node[making], INHERITED, own.at(node[own.node]))
        if claims is not proofs.last:
            node[making] = tree.go_on(node[making])


def _prove(
    outer: Optimiser,
    inherited: Inheritance,
    step: int,
    sides: Sides,
    enough: Array,
    most: int,
    room: float,
) -> _Proofs:
    """Each side gets a box of its own, in which it is supposed to fall short of its aim."""
    program, each = outer.bounds.program, np.arange(len(sides.box))
    so_far = {s: outer.bounds.bounds[s] for s in program.splittable if s <= step}
    boxes = Boxes(outer.bounds.count, so_far).take(sides.box)
    slopes = np.zeros((len(each), slope_columns(program).count), np.uint8)
    levels = untried(len(each), score_columns(program).before(step))
    aim, bound, going = enough.copy(), np.zeros_like(enough), each
    rounds: list[Claims] = []
    last: list[Claims] = []
    for done in range(most + 1):
        own = sides.take(going)._replace(box=np.arange(len(going)))
        optimise = outer.on(_swept(outer.bounds, boxes, inherited, step))
        asked = objectives_on_sides(optimise.bounds, step, own, Cuts.none(len(going)))
        asked = asked.but(
            memory=asked.memory._replace(slopes=slopes),
            useful_above=np.full(len(going), -np.inf, np.float32),
            iterations=_ITERATIONS if done else _FIRST_ITERATIONS,
            pace=_PACE if done else 1.0,
            scoring=Scoring.GAPS,
        )
        found = optimise(asked)
        gain, bound[going] = found.bound - bound[going], found.bound
        reach = _AIM * most / (most + _HALF_AIM) * found.scores.sum(1)
        if done:
            reach = np.fmax(
                most * _PATIENCE * gain,
                (1 - _YIELD / (most + _HALF_AIM)) * (aim[going] - found.bound),
            )
        aim[going] = np.fmin(aim[going], found.bound + reach)
        is_last = done == most or sum(claims.nbytes for claims in rounds) > room
        short = np.flatnonzero(np.isfinite(found.bound) & (found.bound < aim[going]))
        supposed = _supposing(optimise.bounds, asked, aim[going]).take(short)
        given = supposed, (aim[going] - found.bound)[short], found.scores, levels
        shaved = None if is_last else shave(optimise, *given, _ZEAL)
        goes_on = np.isin(own.box, shaved.claims.node if shaved else [])
        claims = claims_on_sides(optimise.bounds, asked, found, ~goes_on)
        last.append(claims.at(going[claims.node]))
        if not shaved:
            break
        rounds.append(shaved.claims.at(going[shaved.claims.node]))
        left = np.flatnonzero(goes_on)
        boxes = narrowed_boxes(program, boxes, shaved.narrowings).take(left)
        going, slopes, levels = going[left], slopes[left], levels[left]
    return _Proofs(np.minimum(bound, aim), rounds, Claims.joined(last))


def _swept(like: BoundPass, boxes: Boxes, inherited: Inheritance, last: int) -> BoundPass:
    bounds = BoundPass(like.program, boxes, like.budget, inherited=inherited)
    next(step for step in bounds.sweep() if step == last)
    return bounds


def _supposing(bounds: BoundPass, asked: Objectives, aim: Array) -> Objectives:
    """The same rows, less their aims, made of a cut and no weight."""
    sign, position = asked.memory.weights, bounds.program.steps[asked.last].start + asked.elements
    memory = Memory(asked.memory.slopes, np.ones_like(sign), np.zeros_like(sign))
    return asked.but(cuts=Cuts(position, -sign, sign * aim[:, None]), memory=memory)

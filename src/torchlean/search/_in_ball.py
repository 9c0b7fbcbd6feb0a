"""Points of a ball within its box: the farthest in a direction, and the nearest to another."""

import numpy as np

from torchlean._types import Array
from torchlean.relaxation._ball import FewPixels, InBall, InL1Ball, InL2Ball
from torchlean.relaxation._rule import Tables

_HALVINGS = 16
_INSIDE = 1 - 2.0**-18  # of the radius, so that a sum in float32 does not pass it


def farthest(rule: InBall, weight: Array, tables: Tables) -> Array:
    """About where weight·x is least."""
    size, room = np.abs(weight), rule.room(weight, tables)
    if isinstance(rule, FewPixels):
        move = room * _of_best_pixels(rule, rule.losses(weight, tables))
    elif isinstance(rule, InL2Ball):
        share = rule.share(size, room)
        move = np.fmin(room, rule.radius * share / rule.dual_norm(share)[:, None])
        move = np.where(share < size, room, move)
    else:
        order = np.argsort(-size, axis=1)
        in_turn = np.take_along_axis(room, order, 1)
        move = np.empty_like(room)
        spent = in_turn.cumsum(1) - in_turn
        np.put_along_axis(move, order, np.clip(rule.radius - spent, 0, in_turn), 1)
    return _pulled_in(rule, -np.sign(weight) * move, tables[0])


def nearest(rule: InBall, points: Array, tables: Tables) -> Array:
    centre, below, above = tables
    wanted = np.nan_to_num(points - centre)
    move = np.clip(wanted, -below, above)
    if isinstance(rule, FewPixels):
        kept = (move * (2 * wanted - move)).reshape(len(move), *rule.layout).sum(2)
        move = move * _of_best_pixels(rule, kept.reshape(len(move), -1))
    elif isinstance(rule, InL1Ball):
        size, room = np.abs(wanted), np.abs(move)
        low, high = np.zeros_like(size[:, :1]), size.max(1, keepdims=True)
        for _ in range(_HALVINGS):
            middle = (low + high) / 2
            fits = np.clip(size - middle, 0, room).sum(1, keepdims=True) <= rule.radius
            low, high = np.where(fits, low, middle), np.where(fits, middle, high)
        move = np.sign(wanted) * np.clip(size - low, 0, room)
    return _pulled_in(rule, move, centre)


def _of_best_pixels(rule: FewPixels, merit: Array) -> Array:
    """A mask of their elements."""
    before, channels, after = rule.layout
    spared, chosen = merit.shape[1] - rule.count, np.zeros(merit.shape, bool)
    np.put_along_axis(chosen, np.argpartition(merit, spared - 1, axis=1)[:, spared:], True, 1)
    return chosen.reshape(-1, before, 1, after).repeat(channels, 2).reshape(len(merit), -1)


def _pulled_in(rule: InBall, move: Array, centre: Array) -> Array:
    """Scaled to the radius if it is longer, and rounded towards the centre."""
    if isinstance(rule, FewPixels):
        return np.asarray(centre + move)
    length = np.linalg.norm(move, 2 if isinstance(rule, InL2Ball) else 1, 1, keepdims=True)
    move = move * np.fmin(1, _INSIDE * rule.radius / (length + np.finfo(move.dtype).tiny))
    point = centre + move
    is_over = np.abs(point - centre) > np.abs(move)
    return np.asarray(np.where(is_over, np.nextafter(point, centre), point))

"""Kernels for the coefficients that a backward pass starts from: the objective and the cuts.

A seed adds sign·hint·(element − point) to the objective. Each lane has its own element.
"""

import numpy as np

from torchlean.search._engine._language import LANES, Lanes, Vectors, kernel, lanes
from torchlean.search._engine._records import (
    BEST,
    GRADIENT,
    HINT,
    MEAN,
    POINT,
    PREVIOUS,
    RATE,
    SEED_VECTORS,
    SIGN,
    SQUARE,
    Circuit,
    Tape,
    Work,
)
from torchlean.search._engine._taping import PINNED, REACHED
from torchlean.search._engine._units import clamped
from torchlean.search._objectives import TINY
from torchlean.search._schedule import (
    DECAY,
    GROWTH,
    MEMORY,
    MOMENTUM,
    MULTIPLIER_RATE,
    PROBE_RATE,
    WEIGHT_RATE,
)


def adam_step(vectors: Vectors, at: int, gradient: Lanes, improved: Lanes) -> Lanes:
    """The direction for a hint. Where `improved` is positive, it is first kept as the best."""
    vectors[at + BEST] = np.where(improved > 0, vectors[at + HINT], vectors[at + BEST])
    mean = MOMENTUM * vectors[at + MEAN] + (1 - MOMENTUM) * gradient
    square = MEMORY * vectors[at + SQUARE] + (1 - MEMORY) * gradient * gradient
    vectors[at + MEAN] = mean
    vectors[at + SQUARE] = square
    return mean / (np.sqrt(square) + TINY)


def seed_count(w: Work) -> int:
    return w.places + w.depth + w.probes


@kernel
def read_seeds(c: Circuit, t: Tape, w: Work) -> None:
    """Until `find_slots`, a seed has its element in place of its slot."""
    for seed in range(seed_count(w)):
        at = SEED_VECTORS * seed
        for field in range(SEED_VECTORS):
            t.seeds[at + field] = lanes(0.0)
        for lane in range(LANES):
            row = t.row[lane]
            if seed < w.places:
                element, sign, mark = w.elements[row * w.places + seed], 1.0, REACHED
                hint = w.weights[row * w.places + seed]
            elif seed == w.places + w.depth:
                element, sign, mark = w.probe_element[row], w.probe_sign[row], REACHED
                hint = w.probe_size[row]
                t.seeds[at + POINT, lane] = w.probe_end[row]
                t.seeds[at + RATE, lane] = PROBE_RATE * hint
            else:
                cut = w.box[row] * w.depth + seed - w.places
                element, sign = w.cut_element[cut], -w.cut_sign[cut]
                mark = REACHED | PINNED if w.slope_columns else REACHED
                hint = w.multipliers[row * w.depth + seed - w.places]
                t.seeds[at + POINT, lane] = w.cut_point[cut]
            if element < 0 or element >= c.first[t.last + 1]:
                element = -1
            else:
                t.state[element] |= mark
                t.seeds[at + SIGN, lane] = sign
                t.seeds[at + HINT, lane] = hint
            t.seed_slot[LANES * seed + lane] = element


def find_slots(t: Tape, w: Work) -> None:
    for place in range(LANES * seed_count(w)):
        element = t.seed_slot[place]
        t.seed_slot[place] = t.slot[element] if element >= 0 else 0


def sow(t: Tape, w: Work) -> Lanes:
    """Returns their offset."""
    offset = lanes(0.0)
    for seed in range(seed_count(w)):
        at = SEED_VECTORS * seed
        signed = t.seeds[at + SIGN] * t.seeds[at + HINT]
        offset -= signed * t.seeds[at + POINT]
        t.spare[0] = signed
        for lane in range(LANES):
            t.coefficient[t.seed_slot[LANES * seed + lane], lane] += t.spare[0, lane]
    return offset


def probed(t: Tape, w: Work, bound: Lanes) -> Lanes:
    """What a row's bound says of its probe, if it has one."""
    if not w.probes:
        return bound
    at = SEED_VECTORS * (w.places + w.depth)
    return t.seeds[at + SIGN] * t.seeds[at + POINT] + bound / t.seeds[at + HINT]


def follow(t: Tape, w: Work, best: Lanes) -> None:
    """Dinkelbach's method: a quotient is greatest where its numerator, less that share, is 0."""
    at = SEED_VECTORS * (w.places + w.depth)
    sign = t.seeds[at + SIGN]
    t.seeds[at + POINT] = sign * np.maximum(sign * t.seeds[at + POINT], best)


@kernel
def set_rates(t: Tape, w: Work, bound: Lanes) -> None:
    for step in range(t.last + 1):
        total, count = lanes(0.0), lanes(0.0)
        for slot in range(t.first_slot[step], t.first_slot[step + 1]):
            total += abs(t.coefficient[slot])
            count += np.where(t.coefficient[slot] != 0, 1.0, 0.0)
        t.typical[step] = MULTIPLIER_RATE * np.where(count > 0, total / count, abs(bound))
    for seed in range(w.places, w.places + w.depth):
        for lane in range(LANES):
            step = t.step_of[t.seed_slot[LANES * seed + lane]]
            t.seeds[SEED_VECTORS * seed + RATE, lane] = t.typical[step, lane]


@kernel
def update_seeds(t: Tape, w: Work, pace: float, improved: Lanes) -> None:
    """After a forward pass."""
    seeds, objective, total = t.seeds, lanes(0.0), lanes(0.0)
    for seed in range(seed_count(w)):
        at = SEED_VECTORS * seed
        for lane in range(LANES):
            seeds[at + GRADIENT, lane] = t.value[t.seed_slot[LANES * seed + lane], lane]
        if seed < w.places:
            objective += seeds[at + HINT] * seeds[at + GRADIENT]
    for seed in range(seed_count(w)):
        at = SEED_VECTORS * seed
        # The weights stay on the simplex.
        level = objective if seed < w.places else seeds[at + POINT]
        gradient = seeds[at + SIGN] * (seeds[at + GRADIENT] - level)
        direction = pace * adam_step(seeds, at, gradient, improved)
        if seed >= w.places:
            agreement = gradient * seeds[at + PREVIOUS]
            seeds[at + RATE] *= np.where(agreement > 0, GROWTH, np.where(agreement < 0, DECAY, 1.0))
            seeds[at + PREVIOUS] = gradient
            least = seeds[at + HINT] * (0.5 if seed == w.places + w.depth else 0.0)
            seeds[at + HINT] = np.maximum(seeds[at + HINT] + seeds[at + RATE] * direction, least)
        elif w.places > 1:
            seeds[at + HINT] = clamped(seeds[at + HINT] + WEIGHT_RATE * direction)
            total += seeds[at + HINT]
    if w.places > 1:
        for seed in range(w.places):
            seeds[SEED_VECTORS * seed + HINT] /= np.maximum(total, 1e-9)


def write_seeds(t: Tape, w: Work, lane: int) -> None:
    row = t.row[lane]
    for seed in range(w.places):
        w.weights[row * w.places + seed] = t.seeds[SEED_VECTORS * seed + HINT, lane]
    for cut in range(w.depth):
        w.multipliers[row * w.depth + cut] = t.seeds[SEED_VECTORS * (w.places + cut) + HINT, lane]
    if w.probes:
        w.probe_size[row] = t.seeds[SEED_VECTORS * (w.places + w.depth) + HINT, lane]

"""Values and slopes of a graph in float64, and its highest points in a box. It proves nothing."""

import time

import numpy as np

from torchlean._types import Array
from torchlean.ir._graph import Graph
from torchlean.relaxation._lowering import lower
from torchlean.search._advice import advice, step_values

_ELEMENTS = 4_000_000  # of all the steps, for the rows in hand
_SAMPLES, _STARTS = 8192, 12
_STRIDES = np.geomspace(0.3, 1e-5, 70)  # of the box's width
_MOMENTUM = 0.5


def samples(low: Array, high: Array, count: int, seed: int = 0) -> Array:
    """Some coordinates lie on a face, where linear pieces have their extremes."""
    random = np.random.default_rng(seed)
    spread = np.exp(random.uniform(0, 2, (count, 1)) ** 2)
    unit = 0.5 + spread * (random.random((count, len(low))) - 0.5)
    return np.asarray(np.clip(low + unit * (high - low), low, high))


class Probe:
    def __init__(self, graph: Graph) -> None:
        self._program = lower(graph, "real")
        self.rows = max(_ELEMENTS // self._program.width, 2)
        """As many as are cheap to run at once."""

    def values(self, points: Array) -> Array:
        parts = (points[at : at + self.rows] for at in range(0, len(points), self.rows))
        with np.errstate(all="ignore"):
            return np.concatenate(
                [step_values(self._program, p)[self._program.output] for p in parts]
            )

    def slopes(self, points: Array, weights: Array) -> tuple[Array, Array]:
        """weights·outputs at each point, and its gradient."""
        steps, last = self._program.steps, self._program.output
        with np.errstate(all="ignore"):
            values, pending = step_values(self._program, points), {last: weights}
            for index in range(last, 0, -1):
                if index in pending:
                    rule, sources = steps[index][:2]
                    parts = advice(rule).gradient([values[s] for s in sources], pending.pop(index))
                    for source, part in zip(sources, parts, strict=True):
                        pending[source] = pending.get(source, 0) + part
            return np.vecdot(values[last], weights), np.nan_to_num(pending.get(0, 0 * points))

    def highest(
        self, weights: Array, low: Array, high: Array, until: float, near: Array | None = None
    ) -> Array:
        """For each row of `weights`, about where weights·outputs is highest.

        It starts from the best of many samples, or else from `near`.
        """
        tried = samples(low, high, min(_SAMPLES, 2 * self.rows)) if near is None else near[None]
        scores = np.nan_to_num(self.values(tried) @ weights.T, nan=-np.inf)
        starts = min(len(tried), _STARTS, max(self.rows // len(weights), 1))
        best = tried[np.argsort(-scores, axis=0)[:starts]].reshape(-1, len(low))
        aims, heights = np.tile(weights, (starts, 1)), np.full(len(best), -np.inf)
        for at in range(0, len(best), self.rows):
            part = slice(at, at + self.rows)
            self._climb(best[part], heights[part], aims[part], low, high, until)
        winners = heights.reshape(starts, -1).argmax(0)
        return np.asarray(best.reshape(starts, len(weights), -1)[winners, np.arange(len(weights))])

    def _climb(
        self, best: Array, heights: Array, aims: Array, low: Array, high: Array, until: float
    ) -> None:
        """In place. Where the slope is 0, as that of a ReLU's derivative is, it steps at random."""
        random, points, direction = np.random.default_rng(0), best.copy(), np.zeros_like(best)
        for number, stride in enumerate(_STRIDES):
            if time.monotonic() > until:
                return
            height, slope = self.slopes(points, aims)
            is_better = height > heights
            best[is_better], heights[is_better] = points[is_better], height[is_better]
            direction = _MOMENTUM * direction + slope
            is_flat = ~direction.any(1, keepdims=True)
            moves = np.where(is_flat, random.normal(size=best.shape), np.sign(direction))
            points = np.where(is_flat | (number % 10 == 9), best, points)
            points = np.clip(points + stride * (high - low) * moves, low, high)

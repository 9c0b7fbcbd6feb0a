"""Training against interval bounds."""

from typing import Any

import numpy as np

from torchlean._errors import InputError
from torchlean.api._numbers import exact, exact_clip, exact_radius, natural, spread
from torchlean.nn._losses import cross_entropy
from torchlean.nn._module import Module
from torchlean.runtime._functions import arange, tensor
from torchlean.runtime._tensor import Tensor
from torchlean.train._interval_pass import IntervalPass
from torchlean.train._objective import Objective


class IntervalLoss(Objective):
    """Cross-entropy against the worst scores that interval bounds allow within `eps` of x.

    The radius is 0 for `warmup` steps, and then grows evenly to `eps` over `ramp` steps. `clip`
    limits the inputs, as in `robustness`. `clean_weight`, from 0 to 1, is the share of the plain
    cross-entropy. It makes models that `certify` can prove robust, but proves nothing itself.
    """

    def __init__(
        self,
        eps: Any,
        *,
        clip: Any = None,
        warmup: int = 0,
        ramp: int = 0,
        clean_weight: float = 0.0,
    ) -> None:
        self._eps = exact_radius(eps).astype(np.float64)
        self._clip = None if clip is None else [end.astype(np.float64) for end in exact_clip(clip)]
        self._warmup, self._ramp = natural("warmup", warmup), natural("ramp", ramp)
        share = exact("clean_weight", clean_weight)
        if share.size != 1 or not 0 <= share.item() <= 1:
            raise InputError(f"clean_weight must be a number from 0 to 1, not {clean_weight!r}")
        self._clean_weight = float(share.item())

    def __call__(self, model: Module, x: Tensor, y: Tensor, step: Tensor) -> Tensor:
        x, y = tensor(x)._floating(), tensor(y)
        run = IntervalPass(model, x)
        scores = run.output
        if not isinstance(scores, Tensor) or scores.ndim != 2 or y.shape != scores.shape[:1]:
            found = list(scores.shape) if isinstance(scores, Tensor) else type(scores).__name__
            raise InputError(
                "IntervalLoss needs scores of shape (batch, classes) and one class number for "
                f"each row, not {found} and {list(y.shape)}"
            )
        chosen = (y.unsqueeze(1) == arange(scores.shape[1])).to(scores.dtype)
        robust = cross_entropy(run.margins(*self._box(x, tensor(step)), chosen), y)
        if not self._clean_weight:
            return robust
        return (1 - self._clean_weight) * robust + self._clean_weight * cross_entropy(scores, y)

    def _box(self, x: Tensor, step: Tensor) -> tuple[Tensor, Tensor]:
        spread("eps", self._eps, x.shape[1:])
        begun = (step + 1 - self._warmup).to(x.dtype)
        radius = (begun / max(self._ramp, 1)).clamp(0, 1) * self._eps
        if self._clip is None:
            return x - radius, x + radius
        lowest, highest = self._clip
        for end in self._clip:
            spread("clip", end, x.shape[1:])
        # Whatever the data are, the box holds x.
        lower, upper = (x - radius).clamp(min=lowest), (x + radius).clamp(max=highest)
        return lower.minimum(x), upper.maximum(x)

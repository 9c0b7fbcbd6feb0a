"""Training against interval bounds."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from torchlean._allowed import POSITIVE_COUNT, UP_TO_ONE, one_of
from torchlean._errors import InputError
from torchlean.api._numbers import exact, exact_clip, exact_radius, natural, spread
from torchlean.nn._losses import cross_entropy
from torchlean.nn._module import Module
from torchlean.runtime._functions import arange, tensor
from torchlean.runtime._tensor import Tensor
from torchlean.train._adversary import worst_point
from torchlean.train._interval_pass import IntervalPass
from torchlean.train._interval_start import narrow_weights
from torchlean.train._objective import Objective
from torchlean.train._operation import Ends
from torchlean.train._weights import pytorch_of

_METHODS = ("ibp", "crown-ibp", "sabr")
_Model = TypeVar("_Model")


class IntervalLoss(Objective):
    """Cross-entropy against the worst scores that interval bounds allow within `eps` of x.

    The radius is 0 for `warmup` steps, and then grows evenly to `eps` over `ramp` steps. `clip`
    limits the inputs, as in `robustness`. `clean_weight`, from 0 to 1, is the share of the plain
    cross-entropy. It makes models that `certify` can prove robust, but proves nothing itself.

    `method` "ibp" uses intervals alone, and "crown-ibp" linear bounds that rest on them. "sabr"
    uses intervals on a box of `box_share` times the radius, around a point that an attack of
    `attack_steps` finds.
    """

    def __init__(
        self,
        eps: Any,
        *,
        clip: Any = None,
        warmup: int = 0,
        ramp: int = 0,
        clean_weight: float = 0.0,
        method: str = "ibp",
        box_share: float = 0.4,
        attack_steps: int = 8,
    ) -> None:
        one_of(_METHODS).require("method", method)
        UP_TO_ONE.require("box_share", box_share)
        POSITIVE_COUNT.require("attack_steps", attack_steps)
        self._method, self._box_share, self._attack_steps = method, float(box_share), attack_steps
        self._threat = {"eps": eps, "clip": clip}
        self._eps = exact_radius(eps).astype(np.float64)
        self._clip = None if clip is None else [end.astype(np.float64) for end in exact_clip(clip)]
        self._warmup, self._ramp = natural("warmup", warmup), natural("ramp", ramp)
        share = exact("clean_weight", clean_weight)
        if share.size != 1 or not 0 <= share.item() <= 1:
            raise InputError(f"clean_weight must be a number from 0 to 1, not {clean_weight!r}")
        self._clean_weight = float(share.item())

    @staticmethod
    def initialize(model: _Model, seed: int = 0) -> _Model:
        """Draw weights under which intervals start narrow, and return the model, ours or PyTorch's.

        It changes the weights of all dense and convolutional layers but the last and frozen ones.
        """
        narrow_weights(model, seed)
        return model

    def for_torch(self, module: Any) -> Callable[[Any, Any], Any]:
        """This loss for a PyTorch loop: `step_loss(x, y).backward()` reaches the module's weights.

        Each call runs the module in the mode it is in, and is one step of the ramp. The result's
        `steps` counts them; set it to resume a run.
        """
        pytorch_of(module, "for_torch takes a torch.nn.Module")
        from torchlean.train._torch_loss import TorchLoss

        return TorchLoss(self, module)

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
        radius = self._radius(x, tensor(step))
        box = self._box(x, radius)
        if self._method == "sabr":
            box = self._small_box(run.scores_at(), y, box, radius, tensor(step))
        margins = run.linear_margins if self._method == "crown-ibp" else run.margins
        robust = cross_entropy(margins(*box, chosen), y)
        if not self._clean_weight:
            return robust
        return (1 - self._clean_weight) * robust + self._clean_weight * cross_entropy(scores, y)

    def _radius(self, x: Tensor, step: Tensor) -> Tensor:
        spread("eps", self._eps, x.shape[1:])
        begun = (step + 1 - self._warmup).to(x.dtype)
        radius: Tensor = (begun / max(self._ramp, 1)).clamp(0, 1) * self._eps
        return radius

    def _box(self, x: Tensor, radius: Tensor) -> Ends:
        if self._clip is None:
            return Ends(x - radius, x + radius)
        lowest, highest = self._clip
        for end in self._clip:
            spread("clip", end, x.shape[1:])
        # Whatever the data are, the box holds x.
        lower, upper = (x - radius).clamp(min=lowest), (x + radius).clamp(max=highest)
        return Ends(lower.minimum(x), upper.maximum(x))

    def _small_box(
        self, scores: Callable[[Tensor], Tensor], y: Tensor, box: Ends, radius: Tensor, step: Tensor
    ) -> Ends:
        """It lies within `box`."""
        half = (radius * self._box_share).minimum(box.radius())
        centres = Ends(box.lower + half, box.upper - half)
        worst = worst_point(
            lambda x: cross_entropy(scores(x), y), centres, self._attack_steps, step
        )
        # The attack's place in the box is a constant, but the box moves with x.
        centre = worst + (box.centre() - box.centre().detach())
        return Ends(centre - half, centre + half)

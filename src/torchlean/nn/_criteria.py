"""The losses as modules, which hold their options."""

from collections.abc import Callable
from typing import Any

from torchlean.nn import _losses
from torchlean.nn._checks import (
    require_choice,
    require_not_negative,
    require_positive,
    require_share,
)
from torchlean.nn._module import Module
from torchlean.runtime._tensor import Tensor


class _Criterion(Module):
    _reductions: tuple[str, ...] = _losses.REDUCTIONS

    def _configure(self, function: Callable[..., Tensor], **options: Any) -> None:
        """Each option becomes an attribute, and each weight a buffer."""
        require_choice(self, self._reductions, reduction=options["reduction"])
        self._function, self._options = function, tuple(options)
        for name, value in options.items():
            (self.register_buffer if name.endswith("weight") else self.__setattr__)(name, value)

    def forward(self, input: Any, target: Any) -> Tensor:
        options = {name: getattr(self, name) for name in self._options}
        return self._function(input, target, **options)


class MSELoss(_Criterion):
    """`mse_loss`."""

    def __init__(self, *, reduction: str = "mean") -> None:
        self._configure(_losses.mse_loss, reduction=reduction)


class L1Loss(_Criterion):
    """`functional.l1_loss`."""

    def __init__(self, *, reduction: str = "mean") -> None:
        self._configure(_losses.l1_loss, reduction=reduction)


class SmoothL1Loss(_Criterion):
    """`functional.smooth_l1_loss`."""

    def __init__(self, *, reduction: str = "mean", beta: float = 1.0) -> None:
        require_not_negative(self, beta=beta)
        self._configure(_losses.smooth_l1_loss, reduction=reduction, beta=beta)


class HuberLoss(_Criterion):
    """`huber_loss`."""

    def __init__(self, reduction: str = "mean", delta: float = 1.0) -> None:
        require_positive(self, delta=delta)
        self._configure(_losses.huber_loss, reduction=reduction, delta=delta)


class CrossEntropyLoss(_Criterion):
    """`cross_entropy`."""

    def __init__(
        self,
        weight: Any = None,
        *,
        ignore_index: int = -100,
        reduction: str = "mean",
        label_smoothing: float = 0.0,
    ) -> None:
        require_share(self, label_smoothing=label_smoothing)
        options = {"ignore_index": ignore_index, "label_smoothing": label_smoothing}
        self._configure(_losses.cross_entropy, weight=weight, reduction=reduction, **options)


class NLLLoss(_Criterion):
    """`nll_loss`."""

    def __init__(
        self, weight: Any = None, *, ignore_index: int = -100, reduction: str = "mean"
    ) -> None:
        options = {"weight": weight, "ignore_index": ignore_index, "reduction": reduction}
        self._configure(_losses.nll_loss, **options)


class BCELoss(_Criterion):
    """`binary_cross_entropy`."""

    def __init__(self, weight: Any = None, *, reduction: str = "mean") -> None:
        self._configure(_losses.binary_cross_entropy, weight=weight, reduction=reduction)


class BCEWithLogitsLoss(_Criterion):
    """`binary_cross_entropy_with_logits`."""

    def __init__(
        self, weight: Any = None, *, reduction: str = "mean", pos_weight: Any = None
    ) -> None:
        options = {"weight": weight, "reduction": reduction, "pos_weight": pos_weight}
        self._configure(_losses.binary_cross_entropy_with_logits, **options)


class KLDivLoss(_Criterion):
    """`functional.kl_div`."""

    _reductions = (*_losses.REDUCTIONS, "batchmean")

    def __init__(self, *, reduction: str = "mean", log_target: bool = False) -> None:
        self._configure(_losses.kl_div, reduction=reduction, log_target=log_target)

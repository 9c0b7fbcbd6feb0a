"""Supervised losses. `reduction` is "mean", "sum" or "none"."""

from typing import Any

from torchlean.nn._activations import softplus
from torchlean.nn._checks import (
    require,
    require_choice,
    require_not_negative,
    require_positive,
    require_shape,
    require_share,
)
from torchlean.nn._masks import require_broadcasts
from torchlean.nn._shaping import as_indices
from torchlean.ops._shapes import normal_axis
from torchlean.runtime._functions import tensor
from torchlean.runtime._tensor import Tensor
from torchlean.storage._scalars import promote

REDUCTIONS = ("mean", "sum", "none")


def mse_loss(input: Any, target: Any, *, reduction: str = "mean", weight: Any = None) -> Tensor:
    """|input − target|². With `weight`, which broadcasts, the mean is the weighted mean."""
    x, y = paired("mse_loss", input, target)
    error = x - y
    weights = _broadcast_weight("mse_loss", weight, x.real)
    return reduced("mse_loss", (error * error.conj()).real, reduction, weights)


def huber_loss(input: Any, target: Any, reduction: str = "mean", delta: float = 1.0) -> Tensor:
    """Half the squared error up to `delta`, and linear beyond."""
    require_positive("huber_loss", delta=delta)
    x, y = paired("huber_loss", input, target)
    error = x - y
    near = error.clamp(-delta, delta)
    return reduced("huber_loss", near * (error - near / 2), reduction)


def l1_loss(input: Any, target: Any, *, reduction: str = "mean") -> Tensor:
    """|input − target|."""
    x, y = paired("l1_loss", input, target)
    return reduced("l1_loss", (x - y).abs(), reduction)


def smooth_l1_loss(
    input: Any, target: Any, *, reduction: str = "mean", beta: float = 1.0
) -> Tensor:
    """`huber_loss` with `beta` as its delta, over `beta`."""
    require_not_negative("smooth_l1_loss", beta=beta)
    if not beta:
        return l1_loss(input, target, reduction=reduction)
    return huber_loss(*paired("smooth_l1_loss", input, target), reduction, beta) / beta


def kl_div(input: Any, target: Any, *, reduction: str = "mean", log_target: bool = False) -> Tensor:
    """target·(log target − input), for log-probabilities as input. "batchmean" sums each row."""
    require_choice("kl_div", (*REDUCTIONS, "batchmean"), reduction=reduction)
    x, y = paired("kl_div", input, target)
    terms = y.exp() * (y - x) if log_target else y * (y.masked_fill(y == 0, 1).log() - x)
    if reduction == "batchmean":
        return terms.sum() / (len(x) if x.ndim else 1)
    return reduced("kl_div", terms, reduction)


def cross_entropy(
    input: Any,
    target: Any,
    weight: Any = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
    row_weight: Any = None,
    dim: int = 1,
) -> Tensor:
    """Of logits, with the classes along `dim`; give -1 for (batch, time, classes).

    `target` holds class indices, or has the input's shape and holds probabilities, such as one-hot
    rows. `weight` is by class and `row_weight` by row; the mean is weighted by the latter too.
    """
    owner = "cross_entropy"
    require_share(owner, label_smoothing=label_smoothing)
    logits, labels = _classes_last(owner, input, target, dim)
    options = weight, row_weight, ignore_index, reduction, label_smoothing
    return _likelihood_loss(owner, logits.log_softmax(-1), labels, *options)


def nll_loss(
    input: Any,
    target: Any,
    weight: Any = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    row_weight: Any = None,
    dim: int = 1,
) -> Tensor:
    """As `cross_entropy`, of log-probabilities."""
    logs, labels = _classes_last("nll_loss", input, target, dim)
    return _likelihood_loss("nll_loss", logs, labels, weight, row_weight, ignore_index, reduction)


def binary_cross_entropy(
    input: Any, target: Any, weight: Any = None, *, reduction: str = "mean"
) -> Tensor:
    """Of probabilities. Each logarithm is at least −100, so that 0 and 1 give finite losses."""
    owner = "binary_cross_entropy"
    p, y = paired(owner, input, target)
    losses = -(y * _floored_log(p) + (1 - y) * _floored_log(1 - p))
    return reduced(owner, _scaled(losses, _broadcast_weight(owner, weight, p)), reduction)


def binary_cross_entropy_with_logits(
    input: Any, target: Any, weight: Any = None, *, reduction: str = "mean", pos_weight: Any = None
) -> Tensor:
    """Of logits. `pos_weight` scales the positive term, and broadcasts as `weight` does."""
    owner = "binary_cross_entropy_with_logits"
    x, y = paired(owner, input, target)
    positive = _scaled(y, _broadcast_weight(owner, pos_weight, x))
    losses = positive * softplus(-x) + (1 - y) * softplus(x)
    return reduced(owner, _scaled(losses, _broadcast_weight(owner, weight, x)), reduction)


def paired(owner: str, input: Any, target: Any) -> tuple[Tensor, Tensor]:
    """In the input's precision. Broadcasting (N, 1) against (N,) would train on nonsense."""
    x, y = tensor(input)._floating(), tensor(target)
    require_shape(owner, x.shape, target=y)
    dtype = promote(x.dtype, y.dtype, weak=True)
    return x.to(dtype), tensor(target, dtype)


def reduced(owner: str, losses: Tensor, reduction: str, weights: Tensor | None = None) -> Tensor:
    return _divided(owner, _scaled(losses, weights), reduction, weights)


def _divided(owner: str, losses: Tensor, reduction: str, counts: Tensor | None) -> Tensor:
    require_choice(owner, REDUCTIONS, reduction=reduction)
    if reduction != "mean":
        return losses if reduction == "none" else losses.sum()
    return losses.mean() if counts is None else losses.sum() / counts.sum()


def _scaled(values: Tensor, factor: Tensor | None) -> Tensor:
    return values if factor is None else values * factor


def _broadcast_weight(owner: str, weight: Any, like: Tensor) -> Tensor | None:
    if weight is None:
        return None
    weights = tensor(weight, like.dtype)
    require_broadcasts(owner, "the weight", weights, like.shape)
    return weights.expand(like.shape)


def _floored_log(p: Tensor) -> Tensor:
    # At 0 the logarithm's infinite slope would meet the clamp's zero and make NaN.
    return p.masked_fill(p == 0, 1).log().clamp(min=-100).masked_fill(p == 0, -100)


def _classes_last(owner: str, input: Any, target: Any, dim: int) -> tuple[Tensor, Tensor]:
    scores, labels = tensor(input)._floating(), tensor(target)
    axis = normal_axis(0 if scores.ndim == 1 and dim == 1 else dim, scores.ndim)
    others = [other for other in range(scores.ndim) if other != axis]
    if labels.shape == scores.shape:
        return scores.permute(*others, axis), labels.to(scores.dtype).permute(*others, axis)
    shapes = f"{list(labels.shape)} does not fit an input of shape {list(scores.shape)}"
    fits = labels.shape == tuple(scores.shape[other] for other in others)
    require(owner, fits, f"a target of shape {shapes} with its classes along dim={dim}")
    return scores.permute(*others, axis), as_indices(owner, labels)


def _likelihood_loss(
    owner: str,
    logs: Tensor,
    labels: Tensor,
    weight: Any,
    row_weight: Any,
    ignore_index: int,
    reduction: str,
    smoothing: float = 0.0,
) -> Tensor:
    by_class = None if weight is None else tensor(weight, logs.dtype)
    if by_class is not None:
        require_shape(owner, logs.shape[-1:], weight=by_class)
    logs, counts = _scaled(logs, by_class), None
    if labels.shape == logs.shape:
        likelihood = _smoothed((logs * labels).sum(-1), logs, smoothing)
    else:
        kept = labels != ignore_index
        labels = labels.where(kept, 0)
        picked = logs.gather(-1, labels.unsqueeze(-1)).squeeze(-1)
        likelihood = _smoothed(picked, logs, smoothing).where(kept, 0)
        counts = kept.to(logs.dtype) if by_class is None else by_class[labels].where(kept, 0)
    by_row = _broadcast_weight(owner, row_weight, likelihood)
    counts = by_row if counts is None else _scaled(counts, by_row)
    return _divided(owner, _scaled(-likelihood, by_row), reduction, counts)


def _smoothed(likelihood: Tensor, logs: Tensor, smoothing: float) -> Tensor:
    return likelihood * (1 - smoothing) + logs.mean(-1) * smoothing if smoothing else likelihood

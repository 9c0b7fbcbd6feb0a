"""Losses of reinforcement learning, for discrete actions."""

import math
from typing import Any

from torchlean.nn._checks import require_not_negative, require_shape, require_share
from torchlean.nn._losses import huber_loss, mse_loss, reduced
from torchlean.nn._shaping import as_indices
from torchlean.runtime._functions import tensor
from torchlean.runtime._tensor import Tensor


def ppo_loss(
    logits: Any,
    values: Any,
    actions: Any,
    old_log_probs: Any,
    advantages: Any,
    returns: Any,
    *,
    clip: float = 0.2,
    value_weight: float = 0.5,
    entropy_weight: float = 0.01,
    reduction: str = "mean",
) -> Tensor:
    """−(clipped surrogate) + value_weight·(values − returns)² − entropy_weight·entropy.

    `logits` is (N, actions) and the rest are (N,). Only `logits` and `values` get a gradient.
    """
    owner = "ppo_loss"
    weights = {"value_weight": value_weight, "entropy_weight": entropy_weight}
    require_not_negative(owner, clip=clip, **weights)
    logs = tensor(logits)._floating().log_softmax(-1)
    taken = _of_actions(owner, logs, actions)
    values, old, advantages, returns = _alike(
        owner,
        taken,
        values=values,
        old_log_probs=old_log_probs,
        advantages=advantages,
        returns=returns,
    )
    ratio, advantages = (taken - old.detach()).exp(), advantages.detach()
    surrogate = (ratio * advantages).minimum(ratio.clamp(1 - clip, 1 + clip) * advantages)
    # A barred action has a logit of −∞, and no share in the entropy.
    entropy = -(logs.exp() * logs.masked_fill(logs == -math.inf, 0)).sum(-1)
    losses = value_weight * (values - returns.detach()).square() - entropy_weight * entropy
    return reduced(owner, losses - surrogate, reduction)


def dqn_loss(
    q_values: Any,
    actions: Any,
    rewards: Any,
    next_q_values: Any,
    dones: Any,
    *,
    gamma: float = 0.99,
    huber_delta: float | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The error of Q(s, a) against reward + gamma·max next Q, or the reward alone where done.

    It is squared, or Huber's if `huber_delta` is given. The two tables are (N, actions) and the
    rest are (N,). Only `q_values` gets a gradient.
    """
    owner = "dqn_loss"
    require_share(owner, gamma=gamma)
    table = tensor(q_values)._floating()
    taken = _of_actions(owner, table, actions)
    (following,) = _alike(owner, table, next_q_values=next_q_values)
    rewards, dones = _alike(owner, taken, rewards=rewards, dones=dones)
    target = (rewards + gamma * following.max(-1).where(dones == 0, 0)).detach()
    if huber_delta is None:
        return mse_loss(taken, target, reduction=reduction)
    return huber_loss(taken, target, reduction, huber_delta)


def _of_actions(owner: str, table: Tensor, actions: Any) -> Tensor:
    chosen = as_indices(owner, actions)
    require_shape(owner, table.shape[:-1], actions=chosen)
    return table.gather(-1, chosen.unsqueeze(-1)).squeeze(-1)


def _alike(owner: str, like: Tensor, **given: Any) -> list[Tensor]:
    tensors = {name: tensor(item, like.dtype) for name, item in given.items()}
    require_shape(owner, like.shape, **tensors)
    return list(tensors.values())

"""Layers made of linear ones."""

import itertools
import math
from collections.abc import Iterable

from torchlean.nn._activations import Activation, activation_layer
from torchlean.nn._checks import (
    Sizes,
    as_shape,
    require,
    require_counts,
    require_positive,
    require_shape,
    require_share,
)
from torchlean.nn._containers import ModuleList, Sequential
from torchlean.nn._draws import filled, uniform
from torchlean.nn._dropout import Dropout
from torchlean.nn._linear import Linear, linear
from torchlean.nn._masks import masked_softmax, top_k_mask
from torchlean.nn._module import Module, Parameter
from torchlean.runtime._functions import stack
from torchlean.runtime._tensor import Tensor


class MLP(Sequential):
    """Linear layers with an activation, and perhaps dropout, between them."""

    def __init__(
        self,
        in_features: int,
        hidden_features: Sizes,
        out_features: int,
        *,
        activation: Activation = "relu",
        dropout: float = 0.0,
    ) -> None:
        require_counts(self, in_features=in_features, out_features=out_features)
        require_share(self, dropout=dropout)
        sizes = (in_features, *as_shape(self, "hidden_features", hidden_features))
        for before, after in itertools.pairwise(sizes):
            self.extend([Linear(before, after), activation_layer(self, activation)])
            self.extend([Dropout(dropout)] if dropout else [])
        self.append(Linear(sizes[-1], out_features))


class RegressorHead(Linear):
    """Flattens the last axes, whose sizes are `input_shape`, and maps them linearly."""

    def __init__(self, input_shape: Sizes, out_features: int = 1) -> None:
        self.input_shape = as_shape(self, "input_shape", input_shape)
        super().__init__(math.prod(self.input_shape), out_features)

    def forward(self, input: Tensor) -> Tensor:
        require_shape(self, ("...", *self.input_shape), input=input)
        leading = input.shape[: input.ndim - len(self.input_shape)]
        return super().forward(input.reshape(*leading, self.in_features))


class ClassifierHead(RegressorHead):
    """Flattens the last axes, whose sizes are `input_shape`, and gives a logit for each class."""

    def __init__(self, input_shape: Sizes, num_classes: int) -> None:
        require_counts(self, num_classes=num_classes)
        super().__init__(input_shape, num_classes)


class LoRA(Module):
    """base(x) + x·Aᵀ·Bᵀ·alpha / rank. It freezes `base`, and starts out equal to it."""

    def __init__(self, base: Linear, rank: int, alpha: float | None = None) -> None:
        require(self, type(base) is Linear, f"it adapts a Linear, not a {type(base).__name__}")
        require_counts(self, rank=rank)
        self.rank, self.alpha = rank, rank if alpha is None else alpha
        require_positive(self, alpha=self.alpha)
        self.lora_A = uniform((rank, base.in_features), base.in_features**-0.5)
        self.lora_B = filled((base.out_features, rank), 0)
        self.base = base.freeze()

    def forward(self, input: Tensor) -> Tensor:
        narrow = linear(input, self.lora_A) * (self.alpha / self.rank)
        return linear(input, self.base.weight, self.base.bias) + linear(narrow, self.lora_B)

    def merged(self) -> Linear:
        """One new layer for the same map. It rounds differently, so verify the one you deploy."""
        layer = Linear(self.base.in_features, self.base.out_features, bias=False)
        update = self.lora_B @ self.lora_A * (self.alpha / self.rank)
        layer.weight = Parameter(self.base.weight + update)
        if self.base.bias is not None:
            layer.bias = Parameter(self.base.bias)
        return layer


class MixtureOfExperts(Module):
    """The experts' outputs, weighted by a softmax over the `top_k` that a linear router prefers.

    Every expert runs on every row, so that the graph does not depend on the values.
    """

    def __init__(
        self, in_features: int, experts: Iterable[Module], top_k: int | None = None
    ) -> None:
        self.experts = ModuleList(experts)
        count = len(self.experts)
        require(self, count > 0, "it needs an expert")
        self.top_k = count if top_k is None else top_k
        require_counts(self, in_features=in_features, top_k=self.top_k)
        require(self, self.top_k <= count, f"top_k is {top_k}, but there are {count} experts")
        self.router = Linear(in_features, count)

    def forward(self, input: Tensor) -> Tensor:
        scores: Tensor = self.router(input)
        outputs = stack([expert(input) for expert in self.experts], -1)
        require_shape(self, (*input.shape[:-1], "features", len(self.experts)), outputs=outputs)
        if self.top_k == len(self.experts):
            return (outputs * scores.softmax(-1).unsqueeze(-2)).sum(-1)
        chosen = top_k_mask(scores, self.top_k).unsqueeze(-2)
        return (outputs.where(chosen, 0) * masked_softmax(scores.unsqueeze(-2), chosen)).sum(-1)

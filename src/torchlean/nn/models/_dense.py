"""Models of vectors."""

import itertools
from typing import Any

import numpy as np

from torchlean.nn._activations import Activation, Sigmoid, activation_layer
from torchlean.nn._checks import Sizes, require_counts, require_positive, require_shape
from torchlean.nn._containers import Sequential
from torchlean.nn._dense import MLP
from torchlean.nn._linear import Linear
from torchlean.nn._module import Module
from torchlean.nn.models._parts import widths
from torchlean.runtime._tensor import Tensor


class Autoencoder(Module):
    """An `encoder` through `sizes`, from the input to the code, and a `decoder` back again."""

    def __init__(
        self,
        sizes: Sizes,
        *,
        activation: Activation = "relu",
        output_activation: Activation | None = "sigmoid",
    ) -> None:
        outer, *hidden, code = widths(self, "sizes", sizes, 2)
        self.encoder = MLP(outer, hidden, code, activation=activation)
        self.decoder = MLP(code, hidden[::-1], outer, activation=activation)
        if output_activation is not None:
            self.decoder.append(activation_layer(self, output_activation))

    def forward(self, input: Tensor) -> Any:
        return self.decoder(self.encoder(input))


class _TriangleBasis(Module):
    def __init__(self, in_features: int, num_basis: int, input_scale: float) -> None:
        self.in_features, self.num_basis, self.input_scale = in_features, num_basis, input_scale

    def forward(self, input: Tensor) -> Tensor:
        require_shape("KAN", ("...", self.in_features), input=input)
        offset = (input._floating() * self.input_scale).unsqueeze(-1) - np.arange(self.num_basis)
        return (1 - offset.abs()).relu().flatten(-2)


class KAN(Sequential):
    """A Kolmogorov-Arnold network through `sizes`, with a piecewise linear function on each edge.

    Its knots are at 0, 1, … `num_basis` − 1 divided by `input_scale`, which by default spreads
    them over [0, 1]. A sigmoid keeps the values between layers there.
    """

    def __init__(
        self, sizes: Sizes, *, num_basis: int = 4, input_scale: float | None = None
    ) -> None:
        require_counts(self, 2, num_basis=num_basis)
        scale = num_basis - 1 if input_scale is None else input_scale
        require_positive(self, input_scale=scale)
        for before, after in itertools.pairwise(widths(self, "sizes", sizes, 2)):
            if len(self):
                self.append(Sigmoid())
                scale = num_basis - 1
            self.extend(
                [_TriangleBasis(before, num_basis, scale), Linear(before * num_basis, after)]
            )


class Actor(MLP):
    """PPO's policy: from observations to a logit for each action, through tanh layers."""

    def __init__(self, in_features: int, num_actions: int, *, hidden_features: Sizes = 64) -> None:
        require_counts(self, num_actions=num_actions)
        super().__init__(in_features, hidden_features, num_actions, activation="tanh")


class Critic(MLP):
    """PPO's value function: from observations (N, in_features) to values (N,)."""

    def __init__(self, in_features: int, *, hidden_features: Sizes = 64) -> None:
        super().__init__(in_features, hidden_features, 1, activation="tanh")

    def forward(self, input: Tensor) -> Any:
        return super().forward(input).squeeze(-1)

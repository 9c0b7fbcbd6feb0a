"""The selective state-space layer of Gu and Dao, with the parameter names of `mamba_ssm`."""

from typing import Any

import numpy as np

from torchlean._types import Array, Shape
from torchlean.nn._activations import silu, softplus
from torchlean.nn._checks import require_counts, require_shape
from torchlean.nn._convolution import Conv1d
from torchlean.nn._draws import filled, uniform
from torchlean.nn._linear import Linear
from torchlean.nn._module import Module, Parameter, drawn
from torchlean.nn._shaping import pad
from torchlean.runtime._functions import stack, tensor
from torchlean.runtime._tensor import Tensor


def selective_scan(input: Any, delta: Any, A: Any, B: Any, C: Any, D: Any = None) -> Tensor:
    """From h = 0: hₜ = exp(Δₜ·A)·hₜ₋₁ + Δₜ·Bₜ·xₜ, and the result is Cₜ·hₜ + D·xₜ.

    `input` and `delta` are (N, L, channels), `A` is (channels, states), `B` and `C` are
    (N, L, states), and `D` is (channels,).
    """
    owner = "selective_scan"
    x, delta, A, B, C = tensor(input)._floating()._unified(delta, A, B, C)
    require_shape(owner, ("N", "L", "channels"), input=x)
    require_shape(owner, x.shape, delta=delta)
    require_shape(owner, (x.shape[2], "states"), A=A)
    require_shape(owner, (*x.shape[:2], A.shape[1]), B=B, C=C)
    decay = (delta.unsqueeze(-1) * A).exp()
    states = _recurrence(decay, (delta * x).unsqueeze(-1) * B.unsqueeze(2))
    result: Tensor = (states * C.unsqueeze(2)).sum(-1)
    if D is None:
        return result
    skip = tensor(D, x.dtype)
    require_shape(owner, x.shape[2:], D=skip)
    return result + x * skip


def _recurrence(decay: Tensor, drive: Tensor) -> Tensor:
    """hₜ = decayₜ·hₜ₋₁ + driveₜ along axis 1. Steps merge in pairs, so the graph grows as log L."""
    length = drive.shape[1]
    if length < 2:
        return drive
    decay, drive = (pad(x, (0, 0, 0, 0, 0, length % 2)) for x in (decay, drive))
    (decay_even, decay_odd), (drive_even, drive_odd) = (
        (x[:, ::2], x[:, 1::2]) for x in (decay, drive)
    )
    odd = _recurrence(decay_odd * decay_even, decay_odd * drive_even + drive_odd)
    even = decay_even * pad(odd, (0, 0, 0, 0, 1, -1)) + drive_even
    return stack([even, odd], 2).flatten(1, 2)[:, :length]


class Mamba(Module):
    """A causal layer on (N, L, d_model). `dt_rank` defaults to d_model / 16, rounded up."""

    def __init__(
        self,
        d_model: int,
        d_state: int = 16,
        d_conv: int = 4,
        expand: int = 2,
        dt_rank: int | None = None,
    ) -> None:
        require_counts(self, d_model=d_model, d_state=d_state, d_conv=d_conv, expand=expand)
        rank, inner = -(-d_model // 16) if dt_rank is None else dt_rank, expand * d_model
        require_counts(self, dt_rank=rank)
        self.d_model, self.d_state, self.d_conv, self.dt_rank = d_model, d_state, d_conv, rank
        self.A_log: Any = Parameter(
            np.log(np.tile(np.arange(1, d_state + 1, dtype="f"), (inner, 1)))
        )
        self.D = filled((inner,), 1)
        self.in_proj = Linear(d_model, 2 * inner, bias=False)
        self.conv1d = Conv1d(inner, inner, d_conv, groups=inner)
        self.x_proj = Linear(inner, rank + 2 * d_state, bias=False)
        self.dt_proj = Linear(rank, inner)
        self.dt_proj.weight = uniform((inner, rank), rank**-0.5)
        self.dt_proj.bias = drawn((inner,), _step_bias)
        self.out_proj = Linear(inner, d_model, bias=False)

    def forward(self, input: Tensor) -> Tensor:
        require_shape(self, ("N", "L", self.d_model), input=input)
        x, gate = self.in_proj(input).chunk(2, -1)
        x = silu(self.conv1d(pad(x.mT, (self.d_conv - 1, 0))).mT)
        step, B, C = self.x_proj(x).split([self.dt_rank, self.d_state, self.d_state], -1)
        scanned = selective_scan(x, softplus(self.dt_proj(step)), -self.A_log.exp(), B, C, self.D)
        output: Tensor = self.out_proj(scanned * silu(gate))
        return output


def _step_bias(random: np.random.Generator, shape: Shape) -> Array:
    """Such that its softplus is log-uniform from 0.001 to 0.1."""
    return np.asarray(np.log(np.expm1(10 ** random.uniform(-3, -1, shape))))

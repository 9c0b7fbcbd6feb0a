"""What models of the next token share."""

import math
from abc import abstractmethod
from typing import Any

import numpy as np

from torchlean._types import Array
from torchlean.nn._checks import (
    require,
    require_counts,
    require_not_negative,
    require_positive,
    require_shape,
)
from torchlean.nn._module import Module
from torchlean.nn._shaping import as_indices
from torchlean.runtime._functions import tensor
from torchlean.runtime._tensor import Tensor

_SHORTEST_WINDOW = 16


class LanguageModel(Module):
    """From tokens (N, L) to logits (N, L, vocabulary), each of which sees no later token."""

    context_length: int | None = None
    head: Module

    @abstractmethod
    def _features(self, tokens: Tensor) -> Any:
        """What `head` turns into logits."""

    def forward(self, input: Tensor) -> Any:
        require_shape(self, ("N", "L"), input=input)
        length, limit = input.shape[1], self.context_length
        require(self, length > 0, "the sequence is empty")
        require(self, length <= (limit or length), f"{length} tokens exceed its context of {limit}")
        return self.head(self._features(input))

    def generate(
        self,
        tokens: Any,
        max_new_tokens: int,
        *,
        temperature: float = 0.0,
        top_k: int | None = None,
        seed: int = 0,
        repeat_penalty: float = 1.0,
        repeat_window: int = 64,
        allowed: Any = None,
    ) -> Tensor:
        """`tokens`, (L,) or (N, L), and their continuation, with dropout off.

        At temperature 0 each token is the likeliest. Otherwise `seed` decides it, among the
        `top_k` likeliest if that is given. Past its context, the model sees the latest tokens.
        A token among the last `repeat_window` has its odds divided by `repeat_penalty`.
        `allowed` lists the only tokens that may come.
        """
        require_counts(self, 0, max_new_tokens=max_new_tokens, seed=seed)
        require_counts(self, 0, repeat_window=repeat_window)
        require_positive(self, repeat_penalty=repeat_penalty)
        require_counts(self, top_k=1 if top_k is None else top_k)
        require_not_negative(self, temperature=temperature)
        prompt = tensor(tokens)
        fits = prompt.ndim in (1, 2) and prompt.numel() > 0
        require(self, fits, f"a prompt needs a token, in 1 or 2 axes, not {list(prompt.shape)}")
        rows = np.atleast_2d(as_indices(self, prompt).numpy())
        random = np.random.default_rng(seed)
        with self._evaluating():
            for _ in range(max_new_tokens):
                logits = self._next_logits(rows)
                recent = rows[:, max(rows.shape[1] - repeat_window, 0) :]
                penalised = np.take_along_axis(logits, recent, 1) - math.log(repeat_penalty)
                np.put_along_axis(logits, recent, penalised, 1)
                if allowed is not None:
                    logits[:, ~np.isin(np.arange(logits.shape[1]), allowed)] = -np.inf
                require(self, np.isfinite(logits.max(1)).all(), "the logits are not finite")
                rows = np.column_stack([rows, _choose(logits, temperature, top_k, random)])
        return tensor(rows if prompt.ndim == 2 else rows[0])

    def _next_logits(self, rows: Array) -> Array:
        window = rows[:, -(self.context_length or rows.shape[1]) :]
        length = window.shape[1]
        # Kernels are compiled for each shape, so few are used. Later tokens change nothing.
        padded = max(_SHORTEST_WINDOW, 1 << (length - 1).bit_length())
        spare = min(padded, self.context_length or padded) - length
        features = self._features(tensor(np.pad(window, ((0, 0), (0, spare)), "edge")))
        return np.array(self.head(features[:, tensor(length - 1)]), np.float64)


def _choose(
    logits: Array, temperature: float, top_k: int | None, random: np.random.Generator
) -> Array:
    if temperature:
        # The largest after Gumbel noise is a draw from the softmax.
        noisy = logits + temperature * random.gumbel(size=logits.shape)
        if top_k is not None:
            np.put_along_axis(noisy, np.argsort(-logits, 1, kind="stable")[:, top_k:], -np.inf, 1)
        logits = noisy
    return np.asarray(logits.argmax(1))

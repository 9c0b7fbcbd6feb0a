"""Models of sequences, with the batch first."""

from functools import partial
from typing import Any

from torchlean._errors import located
from torchlean._files import FilePath
from torchlean.nn._activations import Activation
from torchlean.nn._checks import require_choice, require_counts
from torchlean.nn._containers import Residual, Sequential
from torchlean.nn._draws import normal_values
from torchlean.nn._dropout import Dropout
from torchlean.nn._embedding import (
    Embedding,
    LearnedPositions,
    RotaryPositions,
    SinusoidalPositions,
)
from torchlean.nn._linear import Linear
from torchlean.nn._mamba import Mamba
from torchlean.nn._module import Module
from torchlean.nn._normalization import RMSNorm
from torchlean.nn._recurrent import GRU, LSTM, RNN
from torchlean.nn._shaping import Identity
from torchlean.nn.models._generation import LanguageModel
from torchlean.nn.models._gpt2 import gpt2_options, gpt2_state
from torchlean.nn.models._parts import encoder
from torchlean.runtime._tensor import Tensor

_CELLS = {"rnn": RNN, "gru": GRU, "lstm": LSTM}


class RecurrentModel(Module):
    """An "rnn", "gru" or "lstm", then a linear map at each step: (N, L, in) to (N, L, out)."""

    def __init__(
        self,
        in_features: int,
        hidden_size: int,
        out_features: int,
        *,
        cell: str = "lstm",
        num_layers: int = 1,
        dropout: float = 0.0,
    ) -> None:
        require_choice(self, _CELLS, cell=cell)
        require_counts(self, in_features=in_features, out_features=out_features)
        self.recurrence = _CELLS[cell](
            in_features, hidden_size, num_layers, batch_first=True, dropout=dropout
        )
        self.head = Linear(hidden_size, out_features)

    def forward(self, input: Tensor) -> Any:
        return self.head(self.recurrence(input)[0])


class MambaModel(LanguageModel):
    """Predicts the next token with residual Mamba blocks: (N, L) to (N, L, vocab_size)."""

    def __init__(
        self,
        vocab_size: int,
        *,
        width: int,
        num_layers: int,
        d_state: int = 16,
        d_conv: int = 4,
        expand: int = 2,
    ) -> None:
        require_counts(self, vocab_size=vocab_size, width=width, num_layers=num_layers)
        self.embedding, self.blocks = Embedding(vocab_size, width), Sequential()
        for _ in range(num_layers):
            block = Sequential(RMSNorm(width, 1e-5), Mamba(width, d_state, d_conv, expand))
            self.blocks.append(Residual(block))
        self.norm, self.head = RMSNorm(width, 1e-5), Linear(width, vocab_size)

    def _features(self, tokens: Tensor) -> Any:
        return self.norm(self.blocks(self.embedding(tokens)))


class CausalTransformer(LanguageModel):
    """A GPT: from tokens (N, L) to the next token's logits (N, L, vocab_size).

    `positions` is "learned", "sinusoidal" or "rotary". With `tie_weights`, the head is the
    embedding, and has no bias. Every matrix starts as N(0, 0.02²).
    """

    def __init__(
        self,
        vocab_size: int,
        context_length: int,
        *,
        width: int,
        num_heads: int,
        num_layers: int,
        feedforward: int | None = None,
        dropout: float = 0.0,
        activation: Activation = "gelu",
        norm_first: bool = True,
        layer_norm_eps: float = 1e-5,
        positions: str = "learned",
        tie_weights: bool = False,
    ) -> None:
        require_counts(self, vocab_size=vocab_size, context_length=context_length, width=width)
        require_choice(self, ("learned", "sinusoidal", "rotary"), positions=positions)
        self.context_length, self.embedding = context_length, Embedding(vocab_size, width)
        self.positions: Module = Identity()
        self.dropout = Dropout(dropout)
        options = feedforward, dropout, activation, norm_first, layer_norm_eps
        self.encoder = encoder(self, width, num_heads, num_layers, *options)
        self.head = Linear(width, vocab_size, bias=not tie_weights)
        # Beside waves of height 1, a small embedding would be lost.
        self._scale = width**0.5 if positions == "sinusoidal" else None
        if positions == "rotary":
            for layer in self.encoder.layers:
                layer.self_attn.rotary = RotaryPositions(width // num_heads)
        elif positions == "learned":
            self.positions = LearnedPositions(context_length, width)
        else:
            self.positions = SinusoidalPositions(width)
        for cell in self._named_cells().values():
            if cell.draw is not None and len(cell.shape) == 2:
                cell.draw = partial(normal_values, 0.02)
        if tie_weights:
            self.head._members["weight"] = self.embedding._members["weight"]

    @classmethod
    def from_gpt2(cls, folder: FilePath) -> "CausalTransformer":
        """The GPT-2 in a folder with Hugging Face's config.json and model.safetensors.

        It comes in evaluation mode.
        """
        options = gpt2_options(folder)
        state = gpt2_state(folder, options["tie_weights"])
        with located(folder):
            model = cls(**options)
            model.load_state_dict(state)
        return model.eval()

    def _features(self, tokens: Tensor) -> Any:
        x = self.embedding(tokens)
        x = self.positions(x if self._scale is None else x * self._scale)
        return self.encoder(self.dropout(x), is_causal=True)

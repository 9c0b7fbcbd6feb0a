"""The transformer's encoder block, and a stack of them."""

import copy
from typing import Any

from torchlean.nn._activations import Activation, activation_layer
from torchlean.nn._attention import MultiheadAttention
from torchlean.nn._checks import require_counts, require_divides
from torchlean.nn._containers import ModuleList
from torchlean.nn._dropout import Dropout
from torchlean.nn._linear import Linear
from torchlean.nn._module import Module
from torchlean.nn._normalization import LayerNorm
from torchlean.runtime._tensor import Tensor


class TransformerEncoderLayer(Module):
    """Self-attention and a feed-forward network, each with a shortcut and a LayerNorm."""

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: Activation = "relu",
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
    ) -> None:
        require_counts(self, d_model=d_model, nhead=nhead, dim_feedforward=dim_feedforward)
        require_divides(self, nhead=nhead, d_model=d_model)
        self.self_attn = MultiheadAttention(d_model, nhead, dropout, bias, batch_first=batch_first)
        self.linear1 = Linear(d_model, dim_feedforward, bias)
        self.activation, self.dropout = activation_layer(self, activation), Dropout(dropout)
        self.linear2 = Linear(dim_feedforward, d_model, bias)
        self.norm1, self.norm2 = (LayerNorm(d_model, layer_norm_eps, bias=bias) for _ in range(2))
        self.dropout1, self.dropout2 = Dropout(dropout), Dropout(dropout)
        self.norm_first = norm_first

    def forward(
        self,
        src: Tensor,
        src_mask: Any = None,
        src_key_padding_mask: Any = None,
        is_causal: bool = False,
    ) -> Tensor:
        def attend(x: Tensor) -> Any:
            found, _ = self.self_attn(
                x, x, x, src_key_padding_mask, False, src_mask, is_causal=is_causal
            )
            return self.dropout1(found)

        def feed_forward(x: Tensor) -> Any:
            return self.dropout2(self.linear2(self.dropout(self.activation(self.linear1(x)))))

        for block, norm in ((attend, self.norm1), (feed_forward, self.norm2)):
            src = src + block(norm(src)) if self.norm_first else norm(src + block(src))
        return src


class TransformerEncoder(Module):
    """Copies of a layer in turn, then `norm`.

    Each copy draws its own dropout masks, and its own weights unless the layer already has some.
    The last two arguments choose among PyTorch's kernels, and change nothing here.
    """

    def __init__(
        self,
        encoder_layer: Module,
        num_layers: int,
        norm: Module | None = None,
        enable_nested_tensor: bool = True,
        mask_check: bool = True,
    ) -> None:
        require_counts(self, num_layers=num_layers)
        self.layers = ModuleList(copy.deepcopy(encoder_layer) for _ in range(num_layers))
        self.num_layers, self.norm = num_layers, norm
        for cell in self.layers._named_cells().values():
            if cell.draw is not None and not cell.persistent:
                cell.held = None

    def forward(
        self,
        src: Tensor,
        mask: Any = None,
        src_key_padding_mask: Any = None,
        is_causal: bool | None = None,
    ) -> Tensor:
        for layer in self.layers:
            src = layer(src, mask, src_key_padding_mask, bool(is_causal))
        output: Tensor = src if self.norm is None else self.norm(src)
        return output

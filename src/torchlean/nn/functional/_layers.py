"""What layers do, with PyTorch's arguments, where `nn` has other ones or no function."""

from typing import Any

from torchlean.nn import _activations, _dot_attention, _dropout
from torchlean.nn._checks import Sizes, require_shape, require_share
from torchlean.nn._embedding import looked_up
from torchlean.nn._module import Module
from torchlean.nn._normalization import GroupNorm, LayerNorm, RMSNorm
from torchlean.ops._shapes import broadcast
from torchlean.runtime._functions import tensor
from torchlean.runtime._tensor import Tensor


def silu(input: Any, inplace: bool = False) -> Tensor:
    """x·sigmoid(x)."""
    return _activations.silu(input)


def softmax(input: Any, dim: int) -> Tensor:
    """Probabilities along `dim`."""
    return tensor(input).softmax(dim)


def log_softmax(input: Any, dim: int) -> Tensor:
    """Log-probabilities along `dim`."""
    return tensor(input).log_softmax(dim)


def dropout(input: Any, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """A new mask at each call, drawn as `torchlean.rand` does without a seed."""
    return _dropped("dropout", input, p, training, 0)


def dropout1d(input: Any, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """`dropout` of whole channels of (N, C, L)."""
    return _dropped("dropout1d", input, p, training, 1)


def dropout2d(input: Any, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """`dropout` of whole channels of (N, C, H, W)."""
    return _dropped("dropout2d", input, p, training, 2)


def dropout3d(input: Any, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """`dropout` of whole channels of (N, C, D, H, W)."""
    return _dropped("dropout3d", input, p, training, 3)


def _dropped(owner: str, input: Any, p: float, training: bool, rank: int) -> Tensor:
    require_share(owner, p=p)
    x = tensor(input)
    return _dropout.dropped(x, p, None, rank) if training and p else x


def scaled_dot_product_attention(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
) -> Tensor:
    """As `nn.scaled_dot_product_attention`, with `dropout` of the attention weights."""
    weights, values = _dot_attention.weights_and_values(
        query, key, value, attn_mask, is_causal, scale
    )
    return dropout(weights, dropout_p) @ values


def embedding(input: Any, weight: Any, padding_idx: int | None = None) -> Tensor:
    """A row of `weight` for each index. No derivative reaches the row `padding_idx`."""
    table = tensor(weight)
    require_shape("embedding", ("rows", "width"), weight=table)
    padding = padding_idx if padding_idx is None else padding_idx % len(table)
    return looked_up("embedding", input, table, padding)


def layer_norm(
    input: Any, normalized_shape: Sizes, weight: Any = None, bias: Any = None, eps: float = 1e-5
) -> Tensor:
    """As `nn.LayerNorm`."""
    return _with_weights(LayerNorm(normalized_shape, eps, False), input, weight=weight, bias=bias)


def rms_norm(
    input: Any, normalized_shape: Sizes, weight: Any = None, eps: float | None = None
) -> Tensor:
    """As `nn.RMSNorm`."""
    return _with_weights(RMSNorm(normalized_shape, eps, False), input, weight=weight)


def group_norm(
    input: Any, num_groups: int, weight: Any = None, bias: Any = None, eps: float = 1e-5
) -> Tensor:
    """As `nn.GroupNorm`."""
    x = tensor(input)
    require_shape("group_norm", ("N", "C", *x.shape[2:]), input=x)
    return _with_weights(GroupNorm(num_groups, x.shape[1], eps, False), x, weight=weight, bias=bias)


def _with_weights(layer: Module, input: Any, **weights: Any) -> Tensor:
    vars(layer).update({name: tensor(item) for name, item in weights.items() if item is not None})
    return tensor(layer(tensor(input)))


def normalize(input: Any, p: float = 2.0, dim: Sizes = 1, eps: float = 1e-12) -> Tensor:
    """x over its p-norm along `dim`, or over `eps` if that is more."""
    x = tensor(input)
    return x / x.norm(p, dim, True).clamp(min=eps)


def cosine_similarity(x1: Any, x2: Any, dim: int = 1, eps: float = 1e-8) -> Tensor:
    """The cosine of the angle between vectors along `dim`. The two broadcast."""
    one, other = tensor(x1), tensor(x2)
    shape = broadcast(one.shape, other.shape)
    one, other = (normalize(item.expand(shape), 2, dim, eps) for item in (one, other))
    return (one * other).sum(dim)

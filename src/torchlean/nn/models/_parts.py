"""What several models share."""

from typing import Any, NamedTuple

from torchlean._types import Shape
from torchlean.nn import _convolution, _normalization, _pooling
from torchlean.nn._activations import Activation
from torchlean.nn._checks import Sizes, as_shape, require, require_counts, require_divides
from torchlean.nn._normalization import LayerNorm
from torchlean.nn._transformer import TransformerEncoder, TransformerEncoderLayer


class Spatial(NamedTuple):
    """An example's channels and size, and the layers of its rank."""

    channels: int
    size: Shape
    conv: Any
    conv_transpose: Any
    max_pool: Any
    batch_norm: Any


def spatial(owner: object, input_shape: Sizes) -> Spatial:
    shape = as_shape(owner, "input_shape", input_shape)
    problem = f"input_shape must be the channels and 1 to 3 sizes, not {list(shape)}"
    require(owner, 2 <= len(shape) <= 4, problem)
    families = (
        (_convolution, "Conv"),
        (_convolution, "ConvTranspose"),
        (_pooling, "MaxPool"),
        (_normalization, "BatchNorm"),
    )
    layers = (getattr(module, f"{name}{len(shape) - 1}d") for module, name in families)
    return Spatial(shape[0], shape[1:], *layers)


def widths(owner: object, name: str, given: Sizes, fewest: int = 1) -> Shape:
    sizes = as_shape(owner, name, given)
    require(owner, len(sizes) >= fewest, f"{name} needs {fewest} or more entries, not {len(sizes)}")
    return sizes


def encoder(
    owner: object,
    width: int,
    num_heads: int,
    num_layers: int,
    feedforward: int | None,
    dropout: float = 0.0,
    activation: Activation = "gelu",
    norm_first: bool = True,
    eps: float = 1e-5,
) -> TransformerEncoder:
    """On (N, L, width). Blocks that normalise first are followed by one more LayerNorm."""
    require_counts(owner, width=width, num_heads=num_heads, num_layers=num_layers)
    require_divides(owner, num_heads=num_heads, width=width)
    inner = 4 * width if feedforward is None else feedforward
    require_counts(owner, feedforward=inner)
    layer = TransformerEncoderLayer(
        width, num_heads, inner, dropout, activation, eps, batch_first=True, norm_first=norm_first
    )
    return TransformerEncoder(layer, num_layers, LayerNorm(width, eps) if norm_first else None)

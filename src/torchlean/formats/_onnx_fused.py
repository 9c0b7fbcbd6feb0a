"""Reading the ops that onnxruntime writes when it saves a model that it has optimised."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from torchlean._errors import InputError
from torchlean.formats._onnx_activations import hard_sigmoid, summed, swish
from torchlean.formats._onnx_call import ABSENT, Call
from torchlean.formats._onnx_further import MICROSOFT, reads
from torchlean.formats._onnx_layers import rms_normalized
from torchlean.formats._onnx_ops import COMMON_READERS
from torchlean.formats._onnx_spatial import read_conv
from torchlean.ops import _recipes as recipes
from torchlean.ops._builder import Symbol

_ACTIVATIONS: dict[str, Callable[..., Symbol]] = {
    "": lambda x, *_: x,
    "Clip": lambda x, least, most, *_: x.clamp(least, most),
    "Elu": lambda x, alpha, *_: x._op("elu", alpha=alpha),
    "HardSigmoid": lambda x, alpha, beta, *_: hard_sigmoid(x, alpha, beta),
    "HardSwish": lambda x, *_: x * hard_sigmoid(x, 1 / 6, 0.5),
    "LeakyRelu": lambda x, alpha, *_: x._op("leaky_relu", alpha=alpha),
    "Relu": lambda x, *_: x.relu(),
    "Selu": lambda x, *given: x._op("elu", alpha=given[0]) * given[2],
    "Sigmoid": lambda x, *_: x.sigmoid(),
    "Softplus": lambda x, *_: x._op("softplus"),
    "Softsign": lambda x, *_: x / (1 + abs(x)),
    "Tanh": lambda x, *_: x.tanh(),
    "ThresholdedRelu": lambda x, alpha, *_: x.where(x > alpha, 0),
}


def _activated(call: Call, x: Symbol, parameters: Sequence[float | None]) -> int:
    if (name := call.text("activation", "")) not in _ACTIVATIONS:
        raise InputError(f"the activation {name} is not supported")
    return _ACTIVATIONS[name](x, *parameters).index


@reads(
    "FusedGemm",
    MICROSOFT,
    signature=(
        3,
        "activation activation_alpha activation_beta activation_gamma alpha beta transA transB",
    ),
)
def _gemm(call: Call) -> int:
    total = COMMON_READERS["Gemm"](call)
    assert isinstance(total, int)
    given = [call.attributes.get(f"activation_{name}") for name in ("alpha", "beta", "gamma")]
    return _activated(call, Symbol(call.builder, total), given)


@reads(
    "FusedConv",
    MICROSOFT,
    signature=(
        4,
        "activation activation_params auto_pad dilations group kernel_shape pads strides",
    ),
)
def _conv(call: Call) -> int:
    total = Symbol(call.builder, read_conv(replace(call, inputs=call.inputs[:3])))
    total = total + call.symbol(3) if call.has(3) else total
    return _activated(call, total, call.attributes.get("activation_params", ()))


@reads("FusedMatMul", MICROSOFT, signature=(2, "alpha transA transB transBatchA transBatchB"))
def _matmul(call: Call) -> int:
    def factor(at: int, side: str) -> Symbol:
        x = call.symbol(at)
        if call.attributes.get(f"transBatch{side}"):
            x = x.permute(*range(1, x.ndim - 1), 0, -1)
        return x.mT if call.attributes.get(f"trans{side}") and x.ndim > 1 else x

    a, b, alpha = factor(0, "A"), factor(1, "B"), call.number("alpha", 1)
    if alpha == 1:
        return (a @ b).index
    # It may scale partial sums instead of the total.
    flat = (x.reshape(-1) if a.ndim < 2 or b.ndim < 2 else x for x in (a, b))
    rank = 1 if a.ndim < 2 or b.ndim < 2 else 2
    product = (a @ b) * alpha
    whole = product.reshape(product.shape or 1)
    roundings = 2 * a.shape[-1] * abs(alpha)
    return recipes.noted(whole, *flat, rank=rank, roundings=roundings).reshape(product.shape).index


def _gelu(name: str, approximate: str) -> None:
    def read(call: Call) -> int:
        return summed(call.symbols())._op("gelu", approximate=approximate).index

    reads(name, MICROSOFT, signature=(2 - (name == "Gelu"), ""))(read)


_gelu("Gelu", "none")
_gelu("BiasGelu", "none")
_gelu("FastGelu", "tanh")
reads("QuickGelu", MICROSOFT, signature=(1, "alpha"))(
    lambda call: swish(call.symbol(), call.number("alpha", 1.702)).index
)


def _with_skip(call: Call, bias: int) -> Symbol:
    return summed([call.symbol(at) for at in (0, 1, bias) if call.has(at)])


def _and_the_sum(result: Symbol, total: Symbol) -> list[int]:
    """The statistics in between are for training, and are not supported."""
    return [result.index, ABSENT, ABSENT, total.index]


@reads("SkipLayerNormalization", MICROSOFT, signature=(5, "epsilon"))
def _skip_layer_normalization(call: Call) -> list[int]:
    x, eps = _with_skip(call, 4), call.number("epsilon", 1e-12)
    shift = call.symbol(3) if call.has(3) else x._like(0)
    return _and_the_sum(x._op("normalize", call.symbol(2), shift, axes=(x.ndim - 1,), eps=eps), x)


@reads("SkipSimplifiedLayerNormalization", MICROSOFT, signature=(4, "epsilon"))
def _skip_rms_normalization(call: Call) -> list[int]:
    x, eps = _with_skip(call, 3), call.number("epsilon", 1e-12)
    return _and_the_sum(rms_normalized(x, call.symbol(2), x.ndim - 1, eps), x)

"""Reading ONNX's further norms and pools, and its attention."""

import math

import numpy as np

from torchlean._errors import InputError
from torchlean.formats._onnx_call import Call
from torchlean.formats._onnx_further import reads
from torchlean.formats._onnx_spatial import window_sums
from torchlean.ops import _recipes as recipes
from torchlean.ops._builder import Symbol
from torchlean.ops._value import concatenate


def require_float32_inside(call: Call) -> None:
    if call.attributes.get("stash_type", 1) != 1:
        raise InputError("a stash_type other than float32 is not supported")


def read_layer_normalization(call: Call) -> list[int]:
    require_float32_inside(call)
    x, eps = call.symbol(), call.number("epsilon", 1e-5)
    bias = call.symbol(2) if call.has(2) else x._like(0)
    axes = tuple(range(call.axis(-1), x.ndim))
    result = x._op("normalize", call.symbol(1), bias, axes=axes, eps=eps)
    if call.output_count == 1:
        return [result.index]
    mean = x.mean(axes, True)
    inverse = ((x - mean).square().mean(axes, True) + eps).rsqrt()
    statistics = (
        recipes.uncovered(item, "LayerNormalization's statistics") for item in (mean, inverse)
    )
    return [result.index, *(item.index for item in statistics)]


@reads("InstanceNormalization")
def _instance_normalization(call: Call) -> int:
    x, eps = call.symbol(), call.number("epsilon", 1e-5)
    affine = (call.symbol(at).reshape(x.shape[1], *[1] * (x.ndim - 2)) for at in (1, 2))
    return x._op("normalize", *affine, axes=tuple(range(2, x.ndim)), eps=eps).index


@reads("GroupNormalization")
def _group_normalization(call: Call) -> int:
    require_float32_inside(call)
    x, groups, eps = call.symbol(), call.attribute("num_groups"), call.number("epsilon", 1e-5)
    grouped = x.reshape(x.shape[0], groups, x.shape[1] // groups, math.prod(x.shape[2:]))
    # Until opset 21, the weights were one for each group.
    affine = (call.symbol(at).reshape(groups, -1, 1) for at in (1, 2))
    return grouped._op("normalize", *affine, axes=(2, 3), eps=eps).reshape(x.shape).index


def rms_normalized(x: Symbol, weight: Symbol, axis: int, eps: float) -> Symbol:
    return x / (x.square().mean(range(axis, x.ndim), True) + eps).sqrt() * weight


@reads("RMSNormalization")
@reads("SimplifiedLayerNormalization", signature=(2, "axis epsilon stash_type"))
def _rms_normalization(call: Call) -> int:
    require_float32_inside(call)
    eps = call.number("epsilon", 1e-5)
    return rms_normalized(call.symbol(), call.symbol(1), call.axis(-1), eps).index


@reads("MeanVarianceNormalization")
def _standardization(call: Call) -> int:
    x, axes = call.symbol(), call.attributes.get("axes", (0, 2, 3))
    centred = x - x.mean(axes, True)
    found = centred / (centred.square().mean(axes, True).sqrt() + call.number("epsilon", 1e-9))
    return recipes.uncovered(found, "MeanVarianceNormalization").index


@reads("LpNormalization")
def _lp_normalization(call: Call) -> int:
    x, axis, power = call.symbol(), call.axis(-1), call.attributes.get("p", 2)
    if power not in (1, 2):
        raise InputError(f"p = {power} is not supported")
    return unit_length(x, recipes.vector_norm(x, power, [axis])).index


def unit_length(x: Symbol, length: Symbol) -> Symbol:
    return x / length.masked_fill(length == 0, 1)


@reads("LRN")
def _local_response_normalization(call: Call) -> int:
    x, size = call.symbol(), call.attribute("size")
    gain, channels = call.number("alpha", 1e-4) / size, x.shape[1]
    squares = x.square().transpose(1, -1)._padded([((size - 1) // 2, size // 2)])
    windows = squares._op("windows", kernel=(size,), stride=(1,), dilation=(1,))
    spread = windows.sum(-2).transpose(1, -1) * gain + call.number("bias", 1)
    # onnxruntime slides the window: it adds one square, and takes another off.
    steps = 2 * (channels + size)
    spread = recipes.noted(spread, x, x, rank=x.ndim - 1, roundings=steps * (size + 1) * abs(gain))
    spread = recipes.noted(spread, spread, rank=0, roundings=steps, constants=1)
    return (x * spread ** -call.number("beta", 0.75)).index


@reads("GlobalMaxPool", widens=False)
def _global_max_pool(call: Call) -> int:
    return call.symbol().max(range(2, len(call.shape())), True).index


@reads("LpPool")
def _lp_pool(call: Call) -> int:
    power = call.attributes.get("p", 2)
    return recipes.root(window_sums(call, abs(call.symbol()) ** float(power)), power).index


@reads("GlobalLpPool")
def _global_lp_pool(call: Call) -> int:
    x, power = call.symbol(), call.attributes.get("p", 2)
    return recipes.root((abs(x) ** float(power)).sum(range(2, x.ndim), True), power).index


def _in_heads(x: Symbol, heads: int | None) -> Symbol:
    """(batch, heads, tokens, width)"""
    if x.ndim == 4:
        return x
    if not heads:
        raise InputError("the number of heads is missing")
    return x.reshape(*x.shape[:2], heads, -1).transpose(1, 2)


def _as_given(x: Symbol, rank: int) -> Symbol:
    return x if rank == 4 else x.transpose(1, 2).flatten(2)


@reads("Attention")
def _attention(call: Call) -> list[int]:
    given = call.attributes.get
    windowed = max(given("left_window_size", -1), given("right_window_size", -1)) >= 0
    if windowed or call.has(6) or given("softmax_precision", 1) != 1 or call.output_count > 3:
        raise InputError(
            "windows, padded caches, other precisions and the scores are not supported"
        )
    query = _in_heads(call.symbol(), given("q_num_heads"))
    key, value = (_in_heads(call.symbol(at), given("kv_num_heads")) for at in (1, 2))
    past = call.shape(4)[2] if call.has(4) else 0
    if past:
        key, value = concatenate([call.symbol(4), key], 2), concatenate([call.symbol(5), value], 2)
    present = [key.index, value.index]
    heads = np.arange(query.shape[1]) * key.shape[1] // query.shape[1]
    if key.shape[1] != query.shape[1]:
        key, value = key[:, heads], value[:, heads]
    scale = call.number("scale", query.shape[-1] ** -0.5)
    scores = recipes.attention_scores((query * scale) @ key.mT, query, key, scale)
    if cap := call.number("softcap", 0):
        scores = (scores / cap).tanh() * cap
    result = recipes.attention_result(_weights(call, scores, past) @ value, value)
    return [_as_given(result, len(call.shape())).index, *present]


def _weights(call: Call, scores: Symbol, past: int) -> Symbol:
    """A row that is all masked gets none."""
    queries, keys = scores.shape[-2:]
    call.builder.require_room(queries * keys)
    causal = np.tri(queries, keys, past if call.attributes.get("is_causal") else keys, bool)
    allowed = scores._constant(causal, np.dtype(bool))
    if call.has(3):
        mask = call.symbol(3)
        if mask.shape[-1] != keys:
            raise InputError("a mask that is shorter than the keys is not supported")
        if call.dtype(3).kind == "b":
            allowed = allowed & mask
        elif mask.index in call.builder.values:
            allowed = allowed & scores._constant(call.value(3) > -np.inf, np.dtype(bool))
            scores = scores + mask
        else:
            allowed, scores = allowed & (mask > -math.inf), scores + mask
    if allowed.index in call.builder.values and call.builder.values[allowed.index].all():
        return scores.softmax(-1)
    has_any = allowed.any(-1, True)
    masked = scores.where(allowed, scores._like(-math.inf).where(has_any, 0))
    return masked.softmax(-1).where(has_any, 0)


@reads("RotaryEmbedding")
def _rotary_embedding(call: Call) -> int:
    x = _in_heads(call.symbol(), call.attributes.get("num_heads"))
    width = call.attributes.get("rotary_embedding_dim") or x.shape[-1]
    tables = (call.symbol(at)[call.symbol(3)] if call.has(3) else call.symbol(at) for at in (1, 2))
    cos, sin = (table[..., : width // 2].unsqueeze(1) for table in tables)
    is_interleaved = call.attributes.get("interleaved")
    pairs = x[..., :width].reshape(*x.shape[:-1], *((-1, 2) if is_interleaved else (2, -1)))
    axis = -1 if is_interleaved else -2
    a, b = (part.squeeze(axis) for part in pairs.split(1, axis))
    halves = [item.unsqueeze(axis) for item in (cos * a - sin * b, sin * a + cos * b)]
    turned = concatenate(halves, axis).flatten(-2)
    whole = turned if width == x.shape[-1] else concatenate([turned, x[..., width:]], -1)
    return _as_given(whole, len(call.shape())).index

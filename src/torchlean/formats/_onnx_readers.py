"""Which function reads each ONNX op. A module is loaded when a model first needs it."""

import pkgutil
from functools import lru_cache
from typing import cast

from torchlean.formats._onnx_call import Reader
from torchlean.formats._onnx_ops import COMMON_READERS, plain
from torchlean.ops._kind import Kind
from torchlean.ops._op import OPS, Op

_ELSEWHERE = {
    "Concat": "_onnx_layout:read_concat",
    "Expand": "_onnx_layout:read_expand",
    "Flatten": "_onnx_layout:read_flatten",
    "Gather": "_onnx_layout:read_gather",
    "GatherND": "_onnx_indexing:read_gather_nd",
    "Identity": "_onnx_layout:read_identity",
    "Pad": "_onnx_layout:read_pad",
    "Reshape": "_onnx_layout:read_reshape",
    "ScatterElements": "_onnx_indexing:read_scatter_elements",
    "Slice": "_onnx_layout:read_slice",
    "Split": "_onnx_layout:read_split",
    "Squeeze": "_onnx_layout:read_squeeze",
    "Transpose": "_onnx_layout:read_transpose",
    "Unsqueeze": "_onnx_layout:read_unsqueeze",
    "AveragePool": "_onnx_spatial:read_average_pool",
    "Conv": "_onnx_spatial:read_conv",
    "ConvTranspose": "_onnx_spatial:read_conv_transpose",
    "GlobalAveragePool": "_onnx_spatial:read_global_average_pool",
    "MaxPool": "_onnx_spatial:read_max_pool",
    "ArgMax": "_onnx_reductions:read_argmax",
    "Range": "_onnx_reductions:read_range",
    "ReduceProd": "_onnx_reductions:read_reduce_prod",
    "Mod": "_onnx_activations:read_mod",
    "Pow": "_onnx_activations:read_pow",
    "PRelu": "_onnx_activations:read_prelu",
    "LayerNormalization": "_onnx_layers:read_layer_normalization",
    "GRU": "_onnx_recurrent:read_gru",
    "LSTM": "_onnx_recurrent:read_lstm",
    "RNN": "_onnx_recurrent:read_rnn",
    "Resize": "_onnx_resize:read_resize",
    "Upsample": "_onnx_resize:read_resize",
}
_ROUNDING = frozenset(
    {"Add", "Div", "Gemm", "MatMul", "Mul", "Pow", "Reciprocal", "Sub", "ReduceMean", "ReduceSum"}
    | {"Elu", "Gelu", "LeakyRelu", "BatchNormalization", "LayerNormalization", "LogSoftmax"}
    | {"Softmax", "AveragePool", "Conv", "ConvTranspose", "GlobalAveragePool", "Resize", "Upsample"}
    | {"GRU", "LSTM", "RNN", "PRelu", "ReduceProd", "ScatterElements", "Mod", "Round"}
)
NEVER_BOUNDED = (
    *("ConvInteger", "DynamicQuantizeLinear", "MatMulInteger", "MeanVarianceNormalization"),
    *("com.microsoft.DynamicQuantizeMatMul", "com.microsoft.MatMulIntegerToFloat"),
)


@lru_cache(maxsize=256)
def reader_of(name: str) -> Reader | None:
    if name in COMMON_READERS:
        return COMMON_READERS[name]
    if name in _ELSEWHERE:
        return cast(Reader, pkgutil.resolve_name(f"{__package__}.{_ELSEWHERE[name]}"))
    op = _same_as(name)
    return None if op is None else plain(op.name, op.arity[0])


def readable_ops() -> list[str]:
    """One of another domain has that before its name."""
    from torchlean.formats._onnx_further import entries

    further = (f"{domain}.{name}".removeprefix(".") for domain, name in entries())
    same = (op.onnx for op in OPS.values() if op.onnx)
    return sorted({*COMMON_READERS, *_ELSEWHERE, *same, *further})


def computes_new_floats(name: str) -> bool:
    return name in _ROUNDING or ((op := _same_as(name)) is not None and op.bounded_as is Kind.CURVE)


def _same_as(name: str) -> Op | None:
    return OPS.first(lambda op: op.onnx == name) if name else None

"""What ONNX allows each op that we read. A test holds this to ONNX's own schemas."""

from collections import Counter
from typing import Any

from torchlean._errors import InputError

NEWEST_OPSET = 29

_FLOAT, _INT, _STRING, _TENSOR, _FLOATS, _INTS, _STRINGS = 1, 2, 3, 4, 6, 7, 8
_TYPES = {
    _FLOAT: "alpha beta clip cubic_coeff_a epsilon extrapolation_value max min momentum ratio "
    "value value_float",
    _INT: "allowzero antialias axis batch_dims broadcast ceil_mode count_include_pad end "
    "exclude_outside fmod group hidden_size input_forget is_test keepdims layout "
    "linear_before_reset noop_with_empty_axes num_outputs output_sequence saturate seed "
    "select_last_index spatial start stash_type storage_order to training_mode transA transB "
    "value_int",
    _STRING: "approximate auto_pad coordinate_transformation_mode direction "
    "keep_aspect_ratio_policy mode nearest_mode reduction round_mode",
    _TENSOR: "value",
    _FLOATS: "activation_alpha activation_beta scales value_floats",
    _INTS: "axes consumed_inputs dilations ends kernel_shape output_padding output_shape pads perm "
    "shape split starts strides value_ints",
    _STRINGS: "activations",
}
_TYPED = {(name, code) for code, names in _TYPES.items() for name in names.split()}

_WINDOW = "auto_pad dilations kernel_shape pads strides"
_RECURRENT = (
    "activation_alpha activation_beta activations clip direction hidden_size layout output_sequence"
)
_ROWS = {
    "Add Div Mul Sub": "axis broadcast consumed_inputs",
    "And Equal Greater Less Or Pow": "axis broadcast",
    "Abs Exp Floor Log Max Min Neg PRelu Reciprocal Relu Sigmoid Sqrt Tanh": "consumed_inputs",
    "Concat Flatten Gather LogSoftmax Softmax": "axis",
    "Elu LeakyRelu": "alpha consumed_inputs",
    "ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum": "axes keepdims noop_with_empty_axes",
    "Squeeze Unsqueeze": "axes",
    "ArgMax": "axis keepdims select_last_index",
    "AveragePool": f"{_WINDOW} ceil_mode count_include_pad",
    "BatchNormalization": "consumed_inputs epsilon is_test momentum spatial training_mode",
    "Cast": "round_mode saturate to",
    "Clip": "consumed_inputs max min",
    "Constant": "value value_float value_floats value_int value_ints",
    "ConstantOfShape": "value",
    "Conv": f"{_WINDOW} group",
    "ConvTranspose": f"{_WINDOW} group output_padding output_shape",
    "Dropout": "consumed_inputs is_test ratio seed",
    "GRU": f"{_RECURRENT} linear_before_reset",
    "GatherND": "batch_dims",
    "Gelu": "approximate",
    "Gemm": "alpha beta broadcast transA transB",
    "LSTM": f"{_RECURRENT} input_forget",
    "LayerNormalization": "axis epsilon stash_type",
    "MaxPool": f"{_WINDOW} ceil_mode storage_order",
    "Mod": "fmod",
    "Pad": "mode pads value",
    "RNN": _RECURRENT,
    "Range": "stash_type",
    "Reshape": "allowzero consumed_inputs shape",
    "Resize": "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside "
    "extrapolation_value keep_aspect_ratio_policy mode nearest_mode",
    "ScatterElements": "axis reduction",
    "Shape": "end start",
    "Slice": "axes ends starts",
    "Split": "axis num_outputs split",
    "Transpose": "perm",
    "Upsample": "mode scales",
}
ATTRIBUTES = {op: frozenset(names.split()) for ops, names in _ROWS.items() for op in ops.split()}

_INPUT_COUNTS = {
    0: "Constant",
    2: "Add And Div Equal Expand Gather GatherND Greater GreaterOrEqual Less LessOrEqual MatMul "
    "Mod Mul Or Pow PRelu ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum Reshape Split "
    "Squeeze Sub Unsqueeze Upsample",
    3: "Clip Conv ConvTranspose Dropout Gemm LayerNormalization Range ScatterElements Where",
    4: "Pad Resize",
    5: "BatchNormalization Slice",
    6: "GRU RNN",
    8: "LSTM",
    2**31 - 1: "Concat Max Min",
}
MOST_INPUTS = {op: count for count, ops in _INPUT_COUNTS.items() for op in ops.split()}
"""Any other op takes one."""


def require_known_opset(version: int) -> None:
    if not 1 <= version <= NEWEST_OPSET:
        raise InputError(f"it has opset {version}; this torchlean reads 1 to {NEWEST_OPSET}")


def require_schema(node: Any) -> None:
    """Whatever a reader would pass over might change the node's meaning."""
    most = MOST_INPUTS.get(node.op_type, 1)
    if len(node.input) > most:
        raise InputError(f"more than {most} inputs are not supported")
    counts = Counter(attribute.name for attribute in node.attribute)
    for attribute in node.attribute:
        if attribute.name not in ATTRIBUTES.get(node.op_type, ()):
            raise InputError(f"the attribute '{attribute.name}' is not supported")
        if (attribute.name, attribute.type) not in _TYPED or attribute.ref_attr_name:
            raise InputError(f"the attribute '{attribute.name}' has a type that is not supported")
        if counts[attribute.name] > 1:
            raise InputError(f"the attribute '{attribute.name}' is given twice")


def domain_of(item: Any) -> str:
    return "" if item.domain == "ai.onnx" else str(item.domain)


def opsets_of(owner: Any) -> dict[str, int]:
    versions = {entry.version for entry in owner.opset_import if not domain_of(entry)}
    if len(versions) > 1:
        raise InputError(f"it names several opsets: {sorted(versions)}")
    for version in versions:
        require_known_opset(version)
    return {domain_of(entry): int(entry.version) for entry in owner.opset_import}

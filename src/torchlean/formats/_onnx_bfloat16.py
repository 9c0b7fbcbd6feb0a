"""Reading bfloat16. NumPy has no such type, so a float32 holds each value, and a node rounds it."""

from collections.abc import Sequence
from typing import Any

from torchlean.formats._onnx_call import ABSENT, OnnxBuilder
from torchlean.formats._onnx_proto import BFLOAT16


def results_in_bfloat16(
    node: Any, made: list[int], builder: OnnxBuilder, names: set[str]
) -> list[int]:
    """`names` are those of the bfloat16 tensors, and the node's results join them."""
    if not _gives_bfloat16(node, names):
        return made
    results = []
    for name, index in zip(node.output, made, strict=False):
        if index != ABSENT and builder.nodes[index].dtype == "float32":
            names.add(name)
            if node.op_type in ("Cast", "CastLike") or not _is_rounded(builder, index):
                index = builder.apply("round_to_bfloat16", [index])
        results.append(index)
    return results


def _gives_bfloat16(node: Any, names: set[str]) -> bool:
    for attribute in node.attribute:
        if attribute.name in ("to", "output_dtype", "dtype") and attribute.i:
            return bool(attribute.i == BFLOAT16)
        if attribute.HasField("t"):
            return bool(attribute.t.data_type == BFLOAT16)
    typed: Sequence[str] = node.input[1:2] if node.op_type in _BY_THE_SECOND else node.input[:1]
    return not names.isdisjoint(typed)


_BY_THE_SECOND = ("CastLike", "DequantizeLinear", "Where")


def _is_rounded(builder: OnnxBuilder, index: int) -> bool:
    """Constants stay as they are, so that they can be weights."""
    return index in builder.values or builder.nodes[index].op == "round_to_bfloat16"

"""The Graph that users hold. The runtime is imported late: verifying does not need it."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from torchlean.ir import _graph
from torchlean.ops._op import OPS

if TYPE_CHECKING:
    from torchlean.formats._onnx import OnnxModel


class Graph(_graph.Graph):
    """A network with fixed shapes, which can be run, differentiated, bounded and saved."""

    _model: "OnnxModel | None" = None
    """What it was read from, if that has symbolic dimensions."""

    @classmethod
    def _of_model(cls, model: "OnnxModel", dims: Mapping[str, int] | None = None) -> Self:
        graph = cls._around(model.graph(model.shapes(dims)))
        if any(None in shape for shape in model.declared):
            graph._model = model
        return graph

    @classmethod
    def _around(cls, plain: _graph.Graph) -> Self:
        return cls(plain.nodes, plain.outputs, plain.values)

    @classmethod
    def _traced(cls, plain: _graph.Graph) -> Self:
        return cls(tuple(map(_as_computed, plain.nodes)), plain.outputs, plain.values)

    def __call__(self, *inputs: Any) -> Any:
        """A tensor, or a tuple if there are several outputs.

        An ONNX model's symbolic dimensions take the inputs' sizes. Any other graph for one row
        also takes a batch, and runs each row in turn.
        """
        from torchlean.runtime._call import call_graph

        inputs = tuple(map(_out_of_bfloat16, inputs))
        outputs = call_graph(self, inputs, self._model.sized if self._model else None)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)


def _out_of_bfloat16(value: Any) -> Any:
    """A float32 holds it."""
    if not str(getattr(value, "dtype", "")).endswith("bfloat16"):
        return value
    return value.astype(np.float32) if hasattr(value, "astype") else value.float()


def trace(function: Callable[..., Any], *examples: Any) -> Graph:
    """The graph of a module or a function, for inputs of the examples' shapes and types.

    A module is traced in the mode it is in, with its present weights as constants. The function
    cannot read its inputs' values: a Python `if` on one is an error.
    """
    from torchlean.runtime._trace import trace_graph

    return Graph._traced(trace_graph(function, examples))


def _as_computed(node: _graph.Node) -> _graph.Node:
    """With attributes such as `eps` as float32 arithmetic uses them, and as ONNX stores them."""
    numbers = {k: v for k, v in node.attributes.items() if isinstance(v, float)}
    if node.dtype != "float32" or not numbers or not OPS[node.op].rounds_attributes:
        return node
    rounded = {name: float(np.float32(value)) for name, value in numbers.items()}
    return replace(node, attributes={**node.attributes, **rounded})

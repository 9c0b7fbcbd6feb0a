"""The Graph that users hold. The runtime is imported late: verifying does not need it."""

from collections.abc import Callable
from typing import Any, Self

from torchlean.ir import _graph


class Graph(_graph.Graph):
    """A network with fixed shapes, which can be run, differentiated, bounded and saved."""

    @classmethod
    def _around(cls, plain: _graph.Graph) -> Self:
        return cls(plain.nodes, plain.outputs, plain.values)

    def __call__(self, *inputs: Any) -> Any:
        """A tensor, or a tuple if there are several outputs.

        A graph traced for one row also takes a batch, and runs each row in turn.
        """
        from torchlean.runtime._call import call_graph

        outputs = call_graph(self, inputs)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)


def trace(function: Callable[..., Any], *examples: Any) -> Graph:
    """The graph of a module or a function, for inputs of the examples' shapes and types.

    A module is traced in the mode it is in, with its present weights as constants. The function
    cannot read its inputs' values: a Python `if` on one is an error.
    """
    from torchlean.runtime._trace import trace_graph

    return Graph._around(trace_graph(function, examples))

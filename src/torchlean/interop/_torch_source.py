"""Writing a Graph as PyTorch source, with its weights in a file beside it.

The only text from the graph that reaches the source is its names: as string literals, or reduced
to letters, digits and underscores.
"""

import json
import re
from pathlib import Path

import numpy as np

from torchlean._errors import InputError, located
from torchlean._files import FilePath, require_writable, write_bytes
from torchlean._types import Array
from torchlean.formats._container import as_pairs, pack
from torchlean.formats._rewriting import Names, connective, lowered
from torchlean.formats._validation import require_valid
from torchlean.interop._torch_expressions import (
    EXPRESSIONS,
    TAKE_NUMBERS,
    Line,
    for_torch,
    is_number,
)
from torchlean.ir._graph import Graph, Node

WEIGHTS_SUFFIX = ".weights.safetensors"

_SOURCE = '''\
"""A PyTorch model, written by torchlean. It needs only {needs}."""

{imports}
from torch import nn
from torch.nn import functional as F


class Model(nn.Module):
    def __init__({parameters}):
        super().__init__()
        weights = {weights}
{members}
    def forward({arguments}):
        """{summary}"""
{body}        return {outputs}
'''
_WEIGHTS_BESIDE = {
    "needs": "torch and safetensors",
    "imports": "from pathlib import Path\n\nimport torch\nfrom safetensors.torch import load_file",
    "parameters": f'self, path=Path(__file__).with_suffix("{WEIGHTS_SUFFIX}")',
    "weights": "load_file(path)",
}
_WEIGHTS_WITHIN = {"needs": "torch", "imports": "import torch", "parameters": "self"}


def standalone_source(graph: Graph) -> str:
    """With the weights written out in it, which suits small models."""
    source = _Source(lowered(graph, for_torch))
    entries = [
        f"    {key!a}: torch.tensor([{', '.join(map(_literal, value.ravel()))}], "
        f"dtype=torch.{value.dtype}).reshape({value.shape}),"
        for key, value in source.weights.items()
    ]
    weights = f"{{\n{_indented(entries)}        }}"
    return _SOURCE.format(**source.parts, **_WEIGHTS_WITHIN, weights=weights)


def write_torch(graph: Graph, path: FilePath) -> None:
    with located(path):
        if Path(path).suffix.lower() != ".py":
            raise InputError("Python source cannot be gzipped")
        source = _Source(lowered(graph, for_torch))
    beside = Path(path).with_suffix(WEIGHTS_SUFFIX)
    for target in (path, beside):
        require_writable(target, ())
    write_bytes(beside, pack("weights", 1, source.weights, {}))
    write_bytes(path, _SOURCE.format(**source.parts, **_WEIGHTS_BESIDE).encode())


class _Source:
    def __init__(self, graph: Graph) -> None:
        self.weights: dict[str, Array] = {}
        self._graph, self._keys, self._identifiers = graph, Names(), Names()
        self._keys.claim("__metadata__")
        self._members: list[str] = []
        self._variables = {
            index: f"x{number}" if graph.inputs[1:] else "x"
            for number, index in enumerate(graph.inputs)
        }
        self._statistics = {i for n in graph.nodes if n.op == "batch_norm" for i in n.inputs[3:]}
        body: list[str] = []
        for index, node in enumerate(graph.nodes):
            if node.inputs:
                with located(f"node '{node.name or index}' ({node.op})"):
                    expression = self._expression(node)
                self._variables[index] = f"{node.op}_{len(body) + 1}"
                body.append(f"{self._variables[index]} = {expression}")
        outputs = ", ".join(map(self._variable, graph.outputs))
        inputs = {self._variables[index]: graph.nodes[index] for index in graph.inputs}
        declared = (f"{name}: {node.dtype} {list(node.shape)}" for name, node in inputs.items())
        self.parts = {
            "members": _indented(self._members),
            "arguments": ", ".join(["self", *inputs]),
            "summary": "; ".join(declared) or "It has no input.",
            "body": _indented(body),
            "outputs": outputs,
        }

    def _expression(self, node: Node) -> str:
        parents = [self._graph.nodes[index] for index in node.inputs]
        # Attributes go into the source, so they must be the plain values that they should be.
        require_valid(node.op, parents, node.attributes)
        if node.op == "where" and (found := connective(self._graph, node.inputs)):
            form = {"not": "~{}", "and": "{} & {}", "or": "{} | {}"}[found[0]]
            return form.format(*map(self._variable, found[1]))
        inline = next((at for at in TAKE_NUMBERS.get(node.op, ()) if is_number(parents[at])), None)
        operands = [
            _literal(self._graph.values[index]) if at == inline else self._variable(index)
            for at, index in enumerate(node.inputs)
        ]
        return EXPRESSIONS[node.op](Line(operands, [p.shape for p in parents], node, self._buffer))

    def _variable(self, index: int) -> str:
        if index not in self._variables:
            name, value = self._graph.nodes[index].name, self._graph.values[index]
            trained = bool(name) and value.dtype.kind in "fc" and index not in self._statistics
            self._variables[index] = self._member(name or "constant", value, trained)
        return self._variables[index]

    def _buffer(self, value: Array) -> str:
        return self._member("indices", value, trained=False)

    def _member(self, name: str, value: Array, trained: bool) -> str:
        key = self._keys.claim(name)
        self.weights[key] = as_pairs(value)
        loaded = f"weights[{json.dumps(key) if key.isascii() else ascii(key)}]"
        if value.dtype.kind == "c":
            loaded = f"torch.view_as_complex({loaded})"
        # The prefix keeps clear of keywords and of nn.Module's own attributes.
        letters = re.sub(r"[^A-Za-z0-9]+", "_", key)[:80]
        member = self._identifiers.claim(f"{'p' if trained else 'b'}_{letters}")
        self._members.append(f"self.{member} = nn.{'Parameter' if trained else 'Buffer'}({loaded})")
        return f"self.{member}"


def _literal(value: Array) -> str:
    # The largest float32's shortest decimal lies above it, and PyTorch refuses that.
    is_largest = value.dtype.kind == "f" and abs(value) == np.finfo(value.dtype).max
    text = str(value.item() if is_largest else value[()])
    return f'float("{text}")' if text.lstrip("-") in ("inf", "nan") else text


def _indented(lines: list[str]) -> str:
    return "".join(f"        {line}\n" for line in lines)

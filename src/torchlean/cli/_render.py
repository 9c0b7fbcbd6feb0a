"""Results and graphs as text."""

import json
from collections.abc import Sequence
from decimal import Context
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from torchlean.api._verify import Result
from torchlean.checker._witness import Witness
from torchlean.formats._vnnlib_writer import format_number
from torchlean.ir._graph import CONSTANT, Graph, graph_digest

if TYPE_CHECKING:
    from torchlean.formats._query import Query


def result_json(result: Result) -> str:
    witness = result.witness and result.witness._as_json()
    names = ("verdict", "semantics", "seconds", "reason")
    fields = {
        **{name: getattr(result, name) for name in names},
        "witness": witness,
        "covers": result.covers,
    }
    if result.verdict not in ("sat", "unsat"):
        fields["progress"] = result._trail and result._trail.figures()
    return json.dumps(fields)


def result_text(result: Result, certificate: Path | None, is_written: bool) -> str:
    lines = [result.verdict, result.reason]
    if result.certificate is not None:
        leaves = result.certificate.leaves
        proof = f"The checker accepted a certificate of {leaves:,} case{'s' * (leaves != 1)}"
        kept = f"it is in {certificate}" if certificate else "--certificate FILE keeps it"
        lines.append(f"{proof}; {kept}." if is_written or not certificate else f"{proof}.")
    elif certificate is not None:
        lines.append(f"There is no proof, so {certificate} was not written.")
    if result.witness is not None:
        if (parameters := result.witness._as_json().get("parameters")) is not None:
            lines.append(f"  parameters = {parameters}")
        inputs = map(_number, result.witness._exact_inputs)
        lines += [f"  X_{index} = {value}" for index, value in enumerate(inputs)]
        lines += [f"  Y_{i} = {value}" for i, value in enumerate(result.witness.outputs.tolist())]
    return "\n".join(lines)


def _number(value: Fraction) -> str:
    """Short if reading it as a float gives the value back, and exact otherwise."""
    return repr(float(value)) if float(value) == value else format_number(value)


def assignment_text(query: "Query", witness: Witness) -> str:
    """As VNN-LIB 2.0 has it: a header for each variable, and then its values in plain decimals."""
    exact = np.array(witness._exact_inputs, object)
    lines = []
    for item, values in query.assignment(
        exact if query.semantics == "real" else witness.inputs, witness.outputs
    ):
        lines.append(f"{item.name} {item.element_type} [{','.join(map(str, item.shape))}]")
        lines += map(_plain_decimal, np.ravel(values).tolist())
    return "\n".join(lines)


def _plain_decimal(value: Fraction | float) -> str:
    top, bottom = value.as_integer_ratio()
    text = f"{Context(top.bit_length() + bottom.bit_length() + 17).divide(top, bottom):f}"
    return text if "." in text else f"{text}.0"


def graph_text(graph: Graph) -> str:
    def tensors(side: str, indices: Sequence[int]) -> list[str]:
        lines, first = [], 0
        for node in (graph.nodes[index] for index in indices):
            span = f"{side}_{first}" + f" to {side}_{first + node.size - 1}" * (node.size > 1)
            lines.append(f"{span}: {node.name!r}, {node.dtype} {list(node.shape)}")
            first += node.size
        return lines

    table = [("node", "op", "reads", "shape", "name")]
    for index, node in enumerate(graph.nodes):
        reads = ", ".join(map(str, node.inputs))
        table.append((str(index), node.op, reads, str(list(node.shape)), repr(node.name)))
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    parameters = sum(node.size for node in graph.nodes if node.op == CONSTANT)
    return "\n".join(
        [
            *(f"input   {line}" for line in tensors("X", graph.inputs)),
            *(f"output  {line}" for line in tensors("Y", graph.outputs)),
            f"size    {len(graph.nodes):,} nodes, {parameters:,} parameters",
            f"digest  {graph_digest(graph)}",
            "",
            *("  ".join(map(str.ljust, row, widths)).rstrip() for row in table),
        ]
    )

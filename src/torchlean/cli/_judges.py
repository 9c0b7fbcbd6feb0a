"""Replaying a witness as VNN-COMP's judges do: in onnxruntime, with its default settings."""

import operator
import re
from collections.abc import Mapping
from fractions import Fraction
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np

from torchlean._files import read_bytes
from torchlean._types import Array
from torchlean.checker._witness import Witness
from torchlean.formats._query import Query
from torchlean.formats._sexpr import Expression
from torchlean.ir._property import Property

_OPERATORS: dict[str, Any] = {
    **{"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge},
    **{"==": operator.eq, "=": operator.eq, "!=": operator.ne},
    **{"+": operator.add, "-": operator.sub, "*": operator.mul},
    **{"and": operator.and_, "or": operator.or_},
}


def _run(model: Path, flat: Array) -> Array:
    import onnxruntime  # type: ignore[import-untyped, unused-ignore]

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    source = read_bytes(model) if model.suffix == ".gz" else str(model)
    session = onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])
    feeds = {}
    for value in session.get_inputs():
        shape = [size if isinstance(size, int) and size > 0 else 1 for size in value.shape]
        part, flat = np.split(flat, [np.prod(shape, dtype=int)])
        feeds[value.name] = part.reshape(shape)
    return np.concatenate([np.ravel(output) for output in session.run(None, feeds)])


def replayed_outputs(model: Path, prop: Property, witness: Witness) -> Array | None:
    """onnxruntime's outputs, if they too are unsafe."""
    outputs = _run(model, witness.inputs)
    if outputs.shape != witness.outputs.shape or not np.isfinite(outputs).all():
        return None
    values = {"X": (witness.inputs.tolist(),) * 2, "Y": (outputs.tolist(),) * 2}
    regions = (region for region in prop._regions if region[:2] == witness._box)
    return None if all(region.excluded(values) for region in regions) else outputs


def replayed_query(query: Query, witness: Witness) -> Array | None:
    """The witness's outputs with onnxruntime's in their places, if those meet the assertions."""
    outputs = witness.outputs.copy()
    for network in query.networks:
        given, made = ([query.places[name][1].ravel() for name in side] for side in network[1:])
        outputs[np.concatenate(made)] = _run(network.file, witness.inputs[np.concatenate(given)])
    if not np.isfinite(outputs).all():
        return None
    values = {item.name: array for item, array in query.assignment(witness.inputs, outputs)}
    number = Fraction if query.semantics == "real" else np.float32
    outputs_named = {item.name for item in query.declarations if item.role != "input"}
    # The inputs are in their box already, or nearest to it along an axis that holds no float.
    wanted = (
        a for a in query.assertions if not outputs_named.isdisjoint(re.findall(r"[\w-]+", str(a)))
    )
    return outputs if all(_value(formula, values, number) for formula in wanted) else None


def _value(term: Expression, values: Mapping[str, Array], number: Any) -> Any:
    if isinstance(term, str):
        name, _, index = term.removesuffix("]").partition("[")
        if name not in values:
            return number(term)
        return number(float(values[name][tuple(map(int, filter(None, index.split(","))))]))
    head, *operands = term
    found = [_value(operand, values, number) for operand in operands]
    return -found[0] if head == "-" and len(found) == 1 else reduce(_OPERATORS[str(head)], found)

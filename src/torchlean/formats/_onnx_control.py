"""Reading ONNX's local functions, and branches and loops whose course no input decides."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from torchlean._errors import InputError, located
from torchlean._limits import MAX_TIME_STEPS
from torchlean.formats._onnx_call import Call, Scope
from torchlean.formats._onnx_further import reads
from torchlean.formats._onnx_proto import tensor_value
from torchlean.formats._onnx_schemas import opsets_of
from torchlean.ops._builder import Symbol
from torchlean.ops._value import concatenate

_MOST_NESTED = 32


def outer_names(node: Any) -> Iterator[str]:
    """What its subgraphs read, which may be their own tensors too."""
    for attribute in node.attribute:
        if attribute.HasField("g"):
            yield from (value.name for value in attribute.g.output)
            for inner in attribute.g.node:
                yield from (*inner.input, *outer_names(inner))


def _deeper(scope: Scope, ids: dict[str, int]) -> Scope:
    if scope.depth >= _MOST_NESTED:
        raise InputError(f"functions and subgraphs are nested over {_MOST_NESTED} deep")
    return replace(scope, ids=ids, depth=scope.depth + 1)


def read_function(scope: Scope, function: Any, caller: Any) -> list[int]:
    if len(caller.input) > len(function.input) or len(caller.output) > len(function.output):
        raise InputError("it has more inputs or outputs than its function")
    given = {item.name: item for item in (*function.attribute_proto, *caller.attribute)}
    pairs = zip(function.input, caller.input, strict=False)
    ids = {own: scope.lookup(name) for own, name in pairs if name}
    nodes = [_bound(node, given, set(function.input) - ids.keys()) for node in function.node]
    inner = replace(_deeper(scope, ids), opsets=scope.opsets | opsets_of(function))
    return scope.read_nodes(inner, nodes, function.output[: len(caller.output)])


def _bound(template: Any, given: dict[str, Any], omitted: set[str]) -> Any:
    """With the caller's attributes in the place of references to them."""
    node = type(template)()
    node.CopyFrom(template)
    node.input[:] = ["" if name in omitted else name for name in template.input]
    node.ClearField("attribute")
    for attribute in template.attribute:
        source = given.get(attribute.ref_attr_name) if attribute.ref_attr_name else attribute
        if source is not None:
            copy = node.attribute.add()
            copy.CopyFrom(source)
            copy.name = attribute.name
            if source is attribute and attribute.HasField("g"):
                copy.g.ClearField("node")
                copy.g.node.extend(_bound(inner, given, omitted) for inner in attribute.g.node)
    return node


def _subgraph(call: Call, graph: Any, inputs: Sequence[int]) -> list[int]:
    own = {name for node in graph.node for name in node.output}
    ids = {name: index for name, index in call.scope.ids.items() if name not in own}
    for tensor in graph.initializer:
        with located(f"initializer '{tensor.name}'"):
            ids[tensor.name] = call.builder.stored(tensor_value(tensor), str(tensor.name))
    ids |= dict(zip((value.name for value in graph.input), inputs, strict=True))
    return call.scope.read_nodes(
        _deeper(call.scope, ids), graph.node, [value.name for value in graph.output]
    )


@reads("If", widens=False)
def _if(call: Call) -> list[int]:
    branches = call.attribute("then_branch"), call.attribute("else_branch")
    if (condition := call.known(call.input(0))) is not None:
        return _subgraph(call, branches[not condition.item()], ())
    results = ([Symbol(call.builder, at) for at in _subgraph(call, item, ())] for item in branches)
    pairs = list(zip(*results, strict=True))
    if any(one.shape != other.shape for one, other in pairs):
        raise InputError("its shape depends on values, and a graph's shapes are fixed")
    return [one.where(call.symbol().reshape(()), other).index for one, other in pairs]


@reads("Loop", widens=False)
def _loop(call: Call) -> list[int]:
    body, carried = call.attribute("body"), [call.input(at) for at in range(2, len(call.inputs))]
    most = int(call.integer_value(0).item()) if call.has(0) else MAX_TIME_STEPS + 1
    condition, rows = call.input(1) if call.has(1) else call.constant(True), []
    for turn in itertools.takewhile(lambda turn: turn < most, itertools.count()):
        if (goes_on := call.known(condition)) is None:
            raise InputError("a loop whose length depends on values is not supported")
        if not goes_on.item():
            break
        if turn == MAX_TIME_STEPS:
            raise InputError(f"it has over {MAX_TIME_STEPS:,} turns")
        after, *results = _subgraph(
            call, body, [call.constant(np.int64(turn)), condition, *carried]
        )
        condition = after if call.has(1) else condition
        carried, scanned = results[: len(carried)], results[len(carried) :]
        rows.append([Symbol(call.builder, index).unsqueeze(0) for index in scanned])
    return [*carried, *(concatenate(column).index for column in zip(*rows, strict=True))]

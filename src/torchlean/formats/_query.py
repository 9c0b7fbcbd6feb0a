"""Reading a VNN-LIB 2.0 query, with its networks, as one graph and one property."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from torchlean._errors import InputError, located
from torchlean._files import FilePath, read_text
from torchlean._types import Array, Semantics, Shape
from torchlean.formats._onnx import read_onnx
from torchlean.formats._query_terms import Assertions, Tensors
from torchlean.formats._sexpr import Expression, parse_expressions, show
from torchlean.formats._vnnlib import SOLVER_COMMANDS
from torchlean.ir._graph import Graph
from torchlean.ir._property import Property
from torchlean.ops._builder import GraphBuilder, Symbol

VERSION = "2.0"
ELEMENT_TYPES: dict[str, Semantics] = {"float32": "float32", "real": "real"}

_BRACKETS = re.compile(r';[^\r\n]*|"[^"\r\n]*"|[ \t]*(\[[\d, \t]*\])')
_SHAPED = re.compile(r"([^\[\]]+)\[(\d{1,9}(?:,\d{1,9})*)?\]", re.ASCII)


class Declaration(NamedTuple):
    name: str
    role: str
    """Its place in its network: "input", "hidden" or "output"."""
    element_type: str
    shape: Shape
    onnx_name: str = ""


class _Network(NamedTuple):
    declarations: list[Declaration]
    relation: str = ""
    relative: str = ""

    def having(self, *roles: str) -> list[Declaration]:
        return [item for role in roles for item in self.declarations if item.role == role]


class Query(NamedTuple):
    graph: Graph
    prop: Property
    semantics: Semantics
    declarations: list[Declaration]
    places: Tensors

    def assignment(self, inputs: Array, outputs: Array) -> Iterator[tuple[Declaration, Array]]:
        """Each declared tensor's values, given the graph's flat inputs and outputs."""
        for item in self.declarations:
            side, positions = self.places[item.name]
            yield item, np.asarray((inputs if side == "X" else outputs)[positions])


def is_query(text: str) -> bool:
    return re.match(r"(\s|;[^\r\n]*+)*+\(\s*vnnlib-version\b", text) is not None


def read_query(path: FilePath, models: Mapping[str, Path] | Path) -> Query:
    """`models` are by the networks' names. A query that needs only one may be given its path."""
    # An index or a shape joins the word before it, with no spaces.
    text = _BRACKETS.sub(lambda m: re.sub(r"\s", "", m[1]) if m[1] else m[0], read_text(path))
    with located(path):
        networks, assertions = _commands(text)
        declarations = [item for network in networks.values() for item in network.declarations]
        semantics = _semantics(declarations)
    graphs = _graphs(networks, models)
    with located(path):
        terms = Assertions(assertions, semantics)
        inputs = {item.name: item.shape for item in declarations if item.role == "input"}
        builder, outputs = GraphBuilder(), dict[str, Symbol]()
        fed = terms.inputs(builder, inputs)
        for name, network in networks.items():
            results = builder.inline(graphs[name], [fed[i.name] for i in network.having("input")])
            named = zip(network.having("output", "hidden"), results, strict=True)
            outputs |= {item.name: Symbol(builder, index) for item, index in named}
        if len(networks) == 2 and outputs:
            last = next(reversed(outputs))
            outputs[last] = outputs[last]._op("note_twins")
        graph, prop = terms.finish(outputs)
    return Query(graph, prop, semantics, declarations, terms.places)


def _commands(text: str) -> tuple[dict[str, _Network], list[tuple[int, Expression]]]:
    networks: dict[str, _Network] = {}
    assertions: list[tuple[int, Expression]] = []
    if not is_query(text):
        raise InputError(f"it must start with (vnnlib-version <{VERSION}>)")
    for line, command in parse_expressions(text):
        with located(f"line {line}"):
            match command:
                case ("vnnlib-version", version) if version != f"<{VERSION}>":
                    raise InputError(f"version {show(version)} is not supported; {VERSION} is")
                case ("vnnlib-version", _):
                    pass
                case ("declare-network", str(name), *parts) if (
                    name not in networks and not assertions
                ):
                    networks[name] = _network(parts, networks)
                case ("assert", formula):
                    assertions.append((line, formula))
                case (head, *_) if head in SOLVER_COMMANDS:
                    pass
                case _:
                    raise InputError(f"expected a new network or an assertion: {show(command)}")
    return networks, assertions


def _network(parts: Sequence[Expression], earlier: Mapping[str, _Network]) -> _Network:
    network = _Network([])
    for part in parts:
        match part:
            case ("equal-to" | "isomorphic-to" as relation, str(other)) if other in earlier:
                network = network._replace(relation=relation, relative=other)
            case ("declare-input" | "declare-output" as word, str(name), str(shaped)):
                network.declarations.append(_declaration(name, word, shaped))
            case ("declare-hidden" as word, str(name), str(shaped), str(quoted)):
                network.declarations.append(_declaration(name, word, shaped, quoted.strip('"')))
            case _:
                raise InputError(f"expected a declaration or an earlier network: {show(part)}")
    return network


def _declaration(name: str, word: str, shaped: str, onnx_name: str = "") -> Declaration:
    if not re.fullmatch(r"[A-Za-z][\w-]*", name, re.ASCII):
        raise InputError(f"'{show(name)}' is not a name")
    match = _SHAPED.fullmatch(shaped)
    if match is None:
        raise InputError(f"expected a type and a shape, such as float32 [1,2]: {show(shaped)}")
    shape = tuple(map(int, match[2].split(","))) if match[2] else ()
    return Declaration(name, word.removeprefix("declare-"), match[1], shape, onnx_name)


def _semantics(declarations: Sequence[Declaration]) -> Semantics:
    names = Counter(item.name for item in declarations)
    if repeated := next((name for name in names if names[name] > 1), None):
        raise InputError(f"{repeated} is declared twice")
    types = sorted({item.element_type for item in declarations})
    if len(types) != 1 or types[0] not in ELEMENT_TYPES:
        found = " and ".join(types) or "no variables"
        raise InputError(f"a query with {found} cannot be analysed soundly; use float32 or real")
    return ELEMENT_TYPES[types[0]]


def _graphs(
    networks: Mapping[str, _Network], models: Mapping[str, Path] | Path
) -> dict[str, Graph]:
    needed = [name for name, network in networks.items() if network.relation != "equal-to"]
    files = {needed[0]: models} if isinstance(models, Path) else dict(models)
    if sorted(files) != sorted(needed):
        given = ", ".join(files) or "none"
        raise InputError(f"the query needs models for {', '.join(needed)}; it was given {given}")
    graphs: dict[str, Graph] = {}
    for name, network in networks.items():
        file = files.setdefault(name, files.get(network.relative, Path()))
        graph = graphs[name] = read_onnx(
            file, [item.onnx_name for item in network.having("hidden")]
        )
        with located(f"{file}: as network {name}"):
            _require_fit(graph, graph.inputs, network.having("input"))
            _require_fit(graph, graph.outputs, network.having("output", "hidden"))
            if network.relation == "isomorphic-to":
                one, other = (_structure(read_onnx(files[n])) for n in (name, network.relative))
                if one != other:
                    raise InputError(f"it is not isomorphic to {network.relative}")
    return graphs


def _require_fit(graph: Graph, indices: Sequence[int], declared: Sequence[Declaration]) -> None:
    if len(indices) != len(declared):
        raise InputError(f"it has {len(indices)} tensors where {len(declared)} are declared")
    for node, item in zip((graph.nodes[index] for index in indices), declared, strict=True):
        if (node.dtype, node.shape) != ("float32", item.shape) or not math.prod(item.shape):
            found = f"{np.dtype(node.dtype)} {list(node.shape)}"
            raise InputError(
                f"{item.name} is declared with shape {list(item.shape)}, but is {found}"
            )


def _structure(graph: Graph) -> object:
    return graph.outputs, [(n.op, n.inputs, n.shape, dict(n.attributes)) for n in graph.nodes]

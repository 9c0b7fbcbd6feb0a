"""Reading a VNN-LIB 2.0 query, with its networks, as one graph and one property."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

import numpy as np

from torchlean._errors import InputError, located
from torchlean._files import FilePath, read_bytes, read_text
from torchlean._meter import ticking
from torchlean._types import Array, Semantics, Shape
from torchlean.formats._onnx import read_onnx, read_onnx_model
from torchlean.formats._query_terms import Assertions, Tensors
from torchlean.formats._sexpr import Expression, parse_expressions, show
from torchlean.formats._vnnlib import SOLVER_COMMANDS
from torchlean.ir._graph import Graph
from torchlean.ir._property import Property
from torchlean.ops._builder import GraphBuilder, Symbol
from torchlean.ops._signature import brief

VERSION = "2.0"
ELEMENT_TYPES: dict[str, Semantics] = {"float32": "float32", "real": "real"}

_BRACKETS = re.compile(r';[^\r\n]*|"[^"\r\n]*"|(?<!\s)\s*+(\[[\d,\s]*\])')
_LISTED = re.compile(r"""\(\s*(['"])([\w-]+)\1\s*,\s*(['"])((?:(?!\3).)+)\3\s*\)""")
_SHAPED = re.compile(r"([^\[\]]+)\[(\d{1,9}(?:,\d{1,9})*)?\]", re.ASCII)


class Declaration(NamedTuple):
    name: str
    role: str
    """Its place in its network: "input", "hidden" or "output"."""
    element_type: str
    shape: Shape
    onnx_name: str = ""
    initialized: bool = False
    """It is fixed at the default that the model has for it."""


class Network(NamedTuple):
    file: Path
    inputs: list[str]
    outputs: list[str]


class Listed(dict[str, Path]):
    """Models as VNN-COMP lists them, with a file even for a network that equals another."""


class _Network(NamedTuple):
    declarations: list[Declaration]
    relation: str = ""
    relative: str = ""

    def having(self, *roles: str) -> list[Declaration]:
        return [item for role in roles for item in self.declarations if item.role == role]

    @property
    def free_inputs(self) -> list[Declaration]:
        return [item for item in self.having("input") if not item.initialized]


class Query(NamedTuple):
    graph: Graph
    prop: Property
    semantics: Semantics
    declarations: list[Declaration]
    places: Tensors
    networks: list[Network]
    assertions: list[Expression]

    def assignment(self, inputs: Array, outputs: Array) -> Iterator[tuple[Declaration, Array]]:
        """Each declared tensor's values, given the graph's flat inputs and outputs."""
        for item in self.declarations:
            side, positions = self.places[item.name]
            yield item, np.asarray((inputs if side == "X" else outputs)[positions])


def is_query(text: str) -> bool:
    return re.match(r"(\s|;[^\r\n]*+)*+\(\s*vnnlib-version\b", text) is not None


def holds_a_query(path: FilePath) -> bool:
    """A file that cannot be read is left to the reader of VNN-LIB 1.0 to complain of."""
    try:
        return is_query(read_text(path))
    except InputError:
        return False


def named_models(text: FilePath, find: Callable[[str], Path] = Path) -> Listed | Path:
    """From a path, or from a list such as `[('f', 'a.onnx'), ('g', 'b.onnx')]`."""
    if not re.fullmatch(r"\s*\[\s*\(.*\)[\s,]*\]\s*", str(text), re.DOTALL):
        return find(str(text))
    pairs = [(name, file) for _, name, _, file in _LISTED.findall(str(text))]
    if _LISTED.sub("", str(text)).strip("[], \t\r\n") or len(dict(pairs)) < len(pairs):
        raise InputError(f"expected a list of ('name', 'file'), each name once: {brief(str(text))}")
    return Listed({name: find(file) for name, file in pairs})


def read_query(path: FilePath, models: Mapping[str, Path] | Path) -> Query:
    """`models` are by the networks' names. A query that needs only one may be given its path."""
    text = _BRACKETS.sub(_joined, read_text(path))
    with located(path):
        networks, assertions = _commands(text)
        declarations = [item for network in networks.values() for item in network.declarations]
        semantics = _semantics(declarations)
    files = _files(networks, models)
    graphs, defaults = {}, []
    for name, network in networks.items():
        graphs[name], fixed = _graph(name, network, files)
        defaults += fixed
    with located(path):
        assertions += [(0, formula) for formula in defaults]
        terms = Assertions(assertions, semantics)
        inputs = {item.name: item.shape for item in declarations if item.role == "input"}
        builder, outputs = GraphBuilder(), dict[str, Symbol]()
        fed = terms.inputs(builder, inputs)
        for name, network in networks.items():
            own = graphs[name]
            given = zip(network.free_inputs, own.inputs, strict=True)
            shaped = (Symbol(builder, fed[i.name]).reshape(own.nodes[at].shape) for i, at in given)
            results = builder.inline(own, [item.index for item in shaped])
            named = zip(network.having("output", "hidden"), results, strict=True)
            outputs |= {item.name: Symbol(builder, at).reshape(item.shape) for item, at in named}
        if len(networks) == 2 and outputs:
            last = next(reversed(outputs))
            outputs[last] = outputs[last]._op("note_twins")
        graph, prop = terms.finish(outputs)
    listed = [
        Network(
            files[name], [i.name for i in item.free_inputs], [o.name for o in item.having("output")]
        )
        for name, item in networks.items()
    ]
    formulas = [formula for _, formula in assertions]
    return Query(graph, prop, semantics, declarations, terms.places, listed, formulas)


def _joined(match: re.Match[str]) -> str:
    """An index or a shape joins the word before it, with no spaces. Lines keep their numbers."""
    return re.sub(r"\s", "", match[1]) + "\n" * match[0].count("\n") if match[1] else match[0]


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
            case ("declare-input" as word, str(name), str(shaped), "initialized"):
                declared = _declaration(name, word, shaped)
                network.declarations.append(declared._replace(initialized=True))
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


def _files(networks: Mapping[str, _Network], models: Mapping[str, Path] | Path) -> dict[str, Path]:
    needed = [name for name, network in networks.items() if network.relation != "equal-to"]
    files = {needed[0]: models} if isinstance(models, Path) else dict(models)
    spare = networks.keys() - needed if isinstance(models, Listed) else set()
    if sorted(files.keys() - spare) != sorted(needed):
        given = ", ".join(files) or "none"
        raise InputError(f"the query needs models for {', '.join(needed)}; it was given {given}")
    for name, network in networks.items():
        if name not in needed:
            own, other = files.setdefault(name, files[network.relative]), files[network.relative]
            if own != other and read_bytes(own) != read_bytes(other):
                raise InputError(f"{name} is equal to {network.relative}, but {own} is not {other}")
    return files


def _graph(
    name: str, network: _Network, files: Mapping[str, Path]
) -> tuple[Graph, list[Expression]]:
    """Also the assertions that fix its initialized inputs."""
    model, declared = read_onnx_model(files[name]), network.having("input")
    with located(f"{files[name]}: as network {name}"):
        # An input that has a default is listed too, unless none is.
        listed = model.listed
        if len(listed) != len(declared):
            listed = [(key, value) for key, value in listed if value is None]
        pairs = list(zip(declared, listed, strict=False))
        fixed = [formula for item, (_, value) in pairs for formula in _defaults(item, value)]
        freed = {key for item, (key, value) in pairs if value is not None and not item.initialized}
        shapes = [item.shape for item in network.free_inputs]
        is_sized = not freed and len(shapes) == len(model.declared) and model.admits(shapes)
        hidden = [item.onnx_name for item in network.having("hidden")]
        graph = model.graph(shapes if is_sized else (), hidden, freed)
        _require_fit(graph, graph.inputs, network.free_inputs)
        _require_fit(graph, graph.outputs, network.having("output", "hidden"))
    if network.relation == "isomorphic-to":
        one, other = (_structure(read_onnx(files[n])) for n in (name, network.relative))
        if one != other:
            problem = f"it is not isomorphic to {network.relative}"
            raise InputError(f"{files[name]}: as network {name}: {problem}")
    return graph, fixed


def _defaults(item: Declaration, value: Array | None) -> Iterator[Expression]:
    if not item.initialized:
        return
    if value is None or _squeezed(value.shape) != _squeezed(item.shape):
        raise InputError(f"{item.name} is initialized, but the model has no such default for it")
    for index, number in ticking(np.ndenumerate(value.reshape(item.shape))):
        element = f"{item.name}[{','.join(map(str, index))}]" if index else item.name
        yield "==", element, format(Decimal(float(number)), "f")


def _squeezed(shape: Shape) -> Shape:
    """Axes of size 1 cannot change the order of the elements."""
    return tuple(size for size in shape if size != 1)


def _require_fit(graph: Graph, indices: Sequence[int], declared: Sequence[Declaration]) -> None:
    if len(indices) != len(declared):
        raise InputError(f"it has {len(indices)} tensors where {len(declared)} are declared")
    for node, item in zip((graph.nodes[index] for index in indices), declared, strict=True):
        fits = (node.dtype, _squeezed(node.shape)) == ("float32", _squeezed(item.shape))
        if not fits or not math.prod(item.shape):
            found = f"{np.dtype(node.dtype)} {list(node.shape)}"
            raise InputError(
                f"{item.name} is declared with shape {list(item.shape)}, but is {found}"
            )


def _structure(graph: Graph) -> object:
    return graph.outputs, [(n.op, n.inputs, n.shape, dict(n.attributes)) for n in graph.nodes]

"""Reading a model as a property or some data need it, where it does not fit as it stands."""

import math
import os
from contextlib import suppress
from typing import Any

from torchlean._errors import InputError
from torchlean._types import Shape
from torchlean.api._arguments import given_or_read, naming, problem, read_property
from torchlean.formats._model import read_model, suffix_of
from torchlean.formats._onnx import OnnxModel, read_onnx_model
from torchlean.formats._query import holds_a_query, named_models, read_query
from torchlean.formats._sizes import shapes_of_size
from torchlean.ir._graph import Graph
from torchlean.ir._property import Property
from torchlean.ops._builder import GraphBuilder


def refitted(model: Any, prop: Any, misfit: InputError) -> tuple[Graph, Property]:
    """For a VNN-LIB 2.0 query, other sizes, or a property that leaves out the label."""
    is_path = isinstance(model, str | os.PathLike)
    if is_path and isinstance(prop, str | os.PathLike) and holds_a_query(prop):
        query = read_query(prop, named_models(model))
        return query.graph, query.prop
    if "the property does not fit the model" not in str(misfit) or not (
        is_path or isinstance(model, Graph)
    ):
        raise misfit
    unsafe = given_or_read(prop, Property, read_property)
    with naming(model):
        graph, source = _read(model)
        if source and graph.input_size != unsafe.input_size:
            shapes = shapes_of_size(source, unsafe.input_size)
            graph = (shapes and source.sized(shapes)) or graph
    for candidate in (graph, without_labels(graph)):
        with suppress(InputError):
            return problem(candidate, unsafe)
    raise misfit


def _read(model: Any) -> tuple[Graph, OnnxModel | None]:
    """The graph, and the ONNX model if its sizes are still open."""
    if isinstance(model, Graph):
        return model, getattr(model, "_model", None)
    if suffix_of(model) == ".graph" or getattr(model, "dims", None):
        return given_or_read(model, Graph, read_model), None
    source = read_onnx_model(model)
    return source.graph(), source


def without_labels(graph: Graph) -> Graph:
    """With its float outputs alone, if it has any."""
    floats = [index for index in graph.outputs if graph.nodes[index].dtype.startswith("float")]
    if len(floats) in (0, len(graph.outputs)):
        return graph
    builder = GraphBuilder()
    builder.nodes, builder.values = list(graph.nodes), dict(graph.values)
    return builder.finish(floats)


def for_examples(model: Any, graph: Graph, example: Shape) -> Graph:
    """A classifier's scores, with symbolic dimensions of the example's sizes if it has others."""
    size = math.prod(example)
    if graph.input_size != size and isinstance(model, Graph | str | os.PathLike):
        with naming(model):
            _, source = _read(model)
            if source and len(source.declared) == 1:
                found = source.sized([(1, *example)]) or source.sized([example])
                shapes = None if found else shapes_of_size(source, size)
                graph = found or (shapes and source.sized(shapes)) or graph
    return without_labels(graph)

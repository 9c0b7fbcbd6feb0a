"""Loading and saving."""

from collections.abc import Mapping
from typing import Any

from torchlean._errors import InputError, located
from torchlean._files import FilePath
from torchlean.api._arguments import Model, with_example
from torchlean.api._graph import Graph
from torchlean.api._numerical import NumericalCertificate
from torchlean.api._property_file import read_robustness, write_property
from torchlean.checker._certificate import Certificate, read_certificate
from torchlean.formats._model import read_model, suffix_of
from torchlean.formats._onnx import read_onnx_model
from torchlean.formats._vnnlib import read_vnnlib
from torchlean.ir import _graph
from torchlean.ir._property import Property


def _read_onnx(path: FilePath, dims: Mapping[str, int] | None = None) -> Graph:
    model = read_onnx_model(path)
    with located(path):
        return Graph._of_model(model, dims)


def _read_graph(path: FilePath) -> Graph:
    return Graph._around(read_model(path))


_READERS = {
    ".onnx": _read_onnx,
    ".graph": _read_graph,
    ".vnnlib": read_vnnlib,
    ".property": read_robustness,
    ".cert": read_certificate,
    ".ranges": NumericalCertificate._read,
}


def load(path: FilePath, *, dims: Mapping[str, int] | None = None) -> Any:
    """Read a Graph (`.onnx`, `.graph`), a Property (`.vnnlib`, `.property`) or a certificate.

    A Certificate's name ends in `.cert`, and a NumericalCertificate's in `.ranges`.
    Each may be gzipped, with `.gz` after its name. `dims` gives sizes to an ONNX model's symbolic
    dimensions, by name; any other counts as 1.
    """
    suffix = suffix_of(path)
    if suffix not in _READERS:
        raise InputError(f"{path}: the name must end in one of {', '.join(_READERS)}")
    if dims and suffix != ".onnx":
        raise InputError(f"{path}: only an ONNX model has symbolic dimensions")
    return _read_onnx(path, dims) if dims else _READERS[suffix](path)


def save(
    item: Model | Property | Certificate | NumericalCertificate,
    path: FilePath,
    *,
    example: Any = None,
) -> None:
    """Write a Graph, a Property (as VNN-LIB 1.0) or a certificate, whole or not at all.

    A Graph is written as the name says: `.onnx`, `.graph`, or `.py` for PyTorch source, whose
    weights go beside it in `.weights.safetensors`. A module needs an `example` of its input. A
    robustness property keeps its threat in a file whose name ends in `.property`.
    """
    if isinstance(graph := with_example(item, example), _graph.Graph):
        _write_model(graph, path)
    elif isinstance(item, Property):
        write_property(item, path)
    elif isinstance(item, Certificate | NumericalCertificate):
        item.save(path)
    else:
        hint = "; give example=, or make a Graph of it with trace()" if callable(item) else ""
        kind = type(item).__name__
        raise InputError(f"a Graph, a Property or a Certificate can be saved, not a {kind}{hint}")


def _write_model(graph: _graph.Graph, path: FilePath) -> None:
    from torchlean.formats._graph_file import write_graph
    from torchlean.formats._onnx_export import write_onnx
    from torchlean.interop._torch_source import write_torch

    writers = {".onnx": write_onnx, ".graph": write_graph, ".py": write_torch}
    if suffix_of(path) not in writers:
        raise InputError(f"{path}: the name of a graph must end in one of {', '.join(writers)}")
    writers[suffix_of(path)](graph, path)

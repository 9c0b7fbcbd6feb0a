"""Loading and saving."""

from typing import Any

from torchlean._errors import InputError, located
from torchlean._files import FilePath, write_bytes
from torchlean.api._graph import Graph
from torchlean.api._numerical import NumericalCertificate
from torchlean.checker._certificate import Certificate, read_certificate
from torchlean.formats._model import read_model, suffix_of
from torchlean.formats._onnx import read_onnx_model
from torchlean.formats._vnnlib import read_vnnlib
from torchlean.formats._vnnlib_writer import format_vnnlib
from torchlean.ir import _graph
from torchlean.ir._property import Property


def _read_onnx(path: FilePath) -> Graph:
    model = read_onnx_model(path)
    with located(path):
        return Graph._of_model(model)


def _read_graph(path: FilePath) -> Graph:
    return Graph._around(read_model(path))


_READERS = {
    ".onnx": _read_onnx,
    ".graph": _read_graph,
    ".vnnlib": read_vnnlib,
    ".cert": read_certificate,
    ".ranges": NumericalCertificate._read,
}


def load(path: FilePath) -> Any:
    """Read a Graph (`.onnx`, `.graph`), a Property (`.vnnlib`) or a certificate.

    A Certificate's name ends in `.cert`, and a NumericalCertificate's in `.ranges`.
    Each may be gzipped, with `.gz` after its name.
    """
    suffix = suffix_of(path)
    if suffix not in _READERS:
        raise InputError(f"{path}: the name must end in one of {', '.join(_READERS)}")
    return _READERS[suffix](path)


def save(
    item: _graph.Graph | Property | Certificate | NumericalCertificate, path: FilePath
) -> None:
    """Write a Graph, a Property (as VNN-LIB 1.0) or a certificate, whole or not at all.

    A Graph is written as the name says: `.onnx`, `.graph`, or `.py` for PyTorch source, whose
    weights go beside it in `.weights.safetensors`.
    """
    if isinstance(item, _graph.Graph):
        _write_model(item, path)
    elif isinstance(item, Property):
        write_bytes(path, format_vnnlib(item).encode())
    elif isinstance(item, Certificate | NumericalCertificate):
        item.save(path)
    else:
        hint = "; make a Graph of it with trace() or from_torch()" if callable(item) else ""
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

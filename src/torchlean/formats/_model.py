"""Models, in the format that a file's name gives. Only the ONNX reader is imported at once."""

from pathlib import Path

from torchlean._errors import InputError
from torchlean._files import FilePath
from torchlean.formats._onnx import read_onnx
from torchlean.ir._graph import Graph


def suffix_of(path: FilePath) -> str:
    """In lower case, and before any `.gz`."""
    return Path(Path(path).name.lower().removesuffix(".gz")).suffix


def read_model(path: FilePath) -> Graph:
    """Our own format if the name ends in `.graph`, and otherwise ONNX."""
    if suffix_of(path) != ".graph":
        return read_onnx(path)
    if getattr(path, "dims", None):
        raise InputError(f"{path}: only an ONNX model has symbolic dimensions")
    from torchlean.formats._graph_file import read_graph

    return read_graph(path)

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
    from torchlean.formats._graph_file import read_graph

    return read_graph(path)


def write_model(graph: Graph, path: FilePath) -> None:
    from torchlean.formats._graph_file import write_graph
    from torchlean.formats._onnx_export import write_onnx
    from torchlean.formats._torch_source import write_torch

    writers = {".onnx": write_onnx, ".graph": write_graph, ".py": write_torch}
    if suffix_of(path) not in writers:
        raise InputError(f"{path}: the name of a graph must end in one of {', '.join(writers)}")
    writers[suffix_of(path)](graph, path)

"""Loading and saving."""

from pathlib import Path
from typing import Any

from torchlean._errors import InputError
from torchlean._files import FilePath, write_bytes
from torchlean.api._graph import Graph
from torchlean.checker._certificate import Certificate, read_certificate
from torchlean.formats._onnx import read_onnx
from torchlean.formats._vnnlib import read_vnnlib
from torchlean.formats._vnnlib_writer import format_vnnlib
from torchlean.ir import _graph
from torchlean.ir._property import Property

_READERS = {".onnx": read_onnx, ".vnnlib": read_vnnlib, ".cert": read_certificate}


def load(path: FilePath) -> Any:
    """Read a Graph (`.onnx`), a Property (`.vnnlib`) or a Certificate (`.cert`).

    Each may be gzipped, with `.gz` after its name.
    """
    suffix = Path(Path(path).name.lower().removesuffix(".gz")).suffix
    if suffix not in _READERS:
        raise InputError(f"{path}: the name must end in one of {', '.join(_READERS)}")
    item = _READERS[suffix](path)
    return Graph._around(item) if isinstance(item, _graph.Graph) else item


def save(item: Property | Certificate, path: FilePath) -> None:
    """Write a Property as VNN-LIB 1.0, or a Certificate, whole or not at all."""
    if isinstance(item, Property):
        write_bytes(path, format_vnnlib(item).encode())
    elif isinstance(item, Certificate):
        item.save(path)
    else:
        raise InputError(f"a Property or a Certificate can be saved, not a {type(item).__name__}")

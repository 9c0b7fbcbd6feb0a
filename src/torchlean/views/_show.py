"""The view that suits an object or a file."""

import os
from collections.abc import Callable
from typing import Any

from torchlean._errors import InputError, located
from torchlean._files import FilePath
from torchlean.api._certification import Certification
from torchlean.api._files import load
from torchlean.api._verify import Result
from torchlean.checker._certificate import Certificate
from torchlean.checker._witness import Witness
from torchlean.floats import Float
from torchlean.formats._json import read_object
from torchlean.formats._model import suffix_of
from torchlean.ir._graph import Graph
from torchlean.rl._artifacts import GridArtifact
from torchlean.runtime._tensor import Tensor
from torchlean.train._log import TrainLog
from torchlean.views import _computations, _learning, _numbers, _report, _verdicts
from torchlean.views._view import View

_VIEWS: dict[type, Callable[[Any], View]] = {
    Tensor: _numbers.tensor,
    Float: _numbers.float_bits,
    Graph: _computations.graph,
    Result: _verdicts.result,
    Witness: _verdicts.witness,
    Certificate: _verdicts.certificate,
    Certification: _report.Report,
    TrainLog: _learning.log,
    GridArtifact: _learning.grid,
}


def show(item: Any) -> View:
    """Of a Tensor, a number of a float format, a Graph, a Result, a Witness, a Certificate, a
    Certification or a TrainLog; or of the file of a model, a certificate, a log, or a grid world's
    policy or path."""
    found = _read(item) if isinstance(item, str | os.PathLike) else item
    for kind, view in _VIEWS.items():
        if isinstance(found, kind):
            return view(found)
    raise InputError(f"there is no view of a {type(found).__name__}")


def _read(path: FilePath) -> Any:
    if suffix_of(path) in (".onnx", ".graph", ".cert"):
        return load(path)
    if suffix_of(path) != ".json":
        raise InputError(f"{path}: the name must end in .json, .onnx, .graph or .cert")
    document = read_object(path)
    with located(path):
        if "before" in document:
            return GridArtifact.of(document)
    return TrainLog.load(path)

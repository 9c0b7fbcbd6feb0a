"""Our file for a property that carries its threat. docs/threats.md describes the format."""

import math
import re
from collections.abc import Mapping
from fractions import Fraction
from functools import cache
from typing import Any

import numpy as np

from torchlean._allowed import COUNT, one_of
from torchlean._errors import InputError, located
from torchlean._files import FilePath, read_bytes, write_bytes
from torchlean._limits import MAX_RANK
from torchlean._meter import ticking
from torchlean._types import Array
from torchlean.api._numbers import exact, exact_clip
from torchlean.api._robustness import Robustness
from torchlean.api._threats import NAMED, Function, Threat
from torchlean.formats._container import pack, unpack
from torchlean.formats._graph_file import packed_graph, unpacked_graph
from torchlean.formats._model import suffix_of
from torchlean.formats._vnnlib import read_vnnlib
from torchlean.formats._vnnlib_writer import format_vnnlib
from torchlean.ir._property import Property

SUFFIX = ".property"
KIND, VERSION = "property", 1

_NUMBER = re.compile(r"-?(inf|\d{1,1200}(/[1-9]\d{0,1199})?)", re.ASCII)


def write_property(prop: Property, path: FilePath) -> None:
    if suffix_of(path) != SUFFIX or not isinstance(prop, Robustness):
        with located(path):
            _ = prop._regions
        write_bytes(path, format_vnnlib(prop).encode())
        return
    tables, header = stored_threat(prop._threat)
    header |= {"x": spelled(prop._x), "eps": spelled(prop._eps)}
    header |= {"label": prop._label, "classes": prop._fixed_classes}
    write_bytes(path, pack(KIND, VERSION, tables, header))


def read_robustness(path: FilePath) -> Property:
    """A property without a threat is VNN-LIB under any name."""
    data = read_bytes(path)
    if data[4:9] != b"\0\0\0\0{":
        return read_vnnlib(path)
    with located(path):
        tables, header = unpack(KIND, VERSION, data)
        x, label, classes = numbers("x", header.get("x")), *map(header.get, ("label", "classes"))
        threat = restored_threat(x.shape, tables, header)
        COUNT.require("the label", label)
        COUNT.require("the number of classes", 0 if classes is None else classes)
        eps = threat.size(numbers("eps", header.get("eps")))
        return Robustness(threat, exact("x", x), header["label"], eps, classes)


def stored_threat(threat: Threat) -> tuple[dict[str, Array], dict[str, Any]]:
    header = {"threat": threat.name, "clip": list(map(spelled, threat.clip))}
    if not isinstance(threat, Function):
        return {}, header
    with located("the threat's function"):
        return {"function": np.frombuffer(packed_graph(threat.graph), np.uint8)}, header


def restored_threat(
    shape: tuple[int, ...], tables: Mapping[str, Array], header: Mapping[str, Any]
) -> Threat:
    name, ends = header.get("threat"), header.get("clip")
    one_of([*NAMED, Function.name]).require("the threat", name)
    if type(ends) is not list:
        raise InputError("its clip is damaged")
    clip = exact_clip([numbers("clip", end) for end in ends])
    if name != Function.name:
        return NAMED[str(name)](shape, clip)
    with located("the threat's function"):
        graph = unpacked_graph(tables.get("function", np.zeros(0)).tobytes())
    return Function(shape, clip, graph)


def spelled(values: Any) -> dict[str, Any]:
    """Exact numbers, for JSON."""
    array = np.asarray(values, object)
    return {"shape": array.shape, "values": list(map(str, array.flat))}


def numbers(name: str, entry: Any) -> Array:
    shape, values = map(entry.get, ("shape", "values")) if type(entry) is dict else (None, None)
    is_shape = type(shape) is list and len(shape) <= MAX_RANK and all(map(COUNT.holds, shape))
    if not (is_shape and type(values) is list and 0 < len(values) == math.prod(shape or ())):
        raise InputError(f"its {name} is damaged")
    if not all(type(text) is str and _NUMBER.fullmatch(text) for text in ticking(values)):
        raise InputError(f"its {name} holds something that is no exact number")
    read = cache(lambda text: float(text) if text.endswith("inf") else Fraction(text))
    return np.array(list(map(read, ticking(values))), object).reshape(shape or ())

"""TorchLean's IR files: their structure, and their execution in software."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any

import torchlean as tl
from torchlean import floats
from torchlean._files import read_bytes, write_artifact
from torchlean.floats._rounding import Rounding
from torchlean.tools._documents import Fields, opened
from torchlean.tools._ir_kinds import KINDS, SHAPES_ONLY
from torchlean.tools._ir_values import (
    Unsupported,
    as_numbers,
    as_tensor,
    bits_of,
    shape_of,
    type_of,
)
from torchlean.tools._report import Options

_ROUNDINGS: dict[str, Rounding] = {
    "nearestEven": "nearest-even",
    "towardZero": "toward-zero",
    "towardPositiveInfinity": "up",
    "towardNegativeInfinity": "down",
}
_FLAGS = ("inexact", "overflow", "underflow", "invalid")
_LEFT_OPEN = ("frontend_equivalence", "frontend_device_layout_constraints", "external_kernels")


@contextmanager
def _at(index: int) -> Iterator[None]:
    """As `located`, keeping the kind of error."""
    try:
        yield
    except tl.InputError as error:
        raise type(error)(f"node {index}: {error}") from None


class _Artifact:
    def __init__(self, fields: Fields) -> None:
        self._fields, self.flags = fields, floats.Flags.NONE
        self.outputs: list[dict[str, Any]] = []
        self.structure, self.execute = cache(self._structure), cache(self._execute)

    def _structure(self) -> None:
        """Each node is applied to ones of its parents' declared shapes."""
        fields = self._fields
        fields.require_format("torchlean.ir.v1")
        self._nodes = nodes = fields.children("nodes")
        single = "input_ids" not in fields
        self._inputs = [fields.integer("input_id")] if single else fields.integers("input_ids")
        self._results = fields.integers("output_ids", len(nodes))
        if not self._results or sorted(self._inputs) != [
            i for i, n in enumerate(nodes) if n.get("kind") == "input"
        ]:
            raise tl.InputError("it needs an output, and input_ids must list each input node once")
        for index, node in enumerate(nodes):
            with _at(index):
                if node.integer("id") != index:
                    raise tl.InputError("its id is not its position")
                parents = [nodes[parent] for parent in node.integers("parents", index)]
                types = [type_of(parent) for parent in parents] * (node.get("kind") != "custom")
                types += [
                    type_of(node, key) for key in ("weight_dtype", "bias_dtype") if key in node
                ]
                if any(dtype != type_of(node) for dtype in [*types, type_of(node)]):
                    raise tl.InputError("an operand or a parameter has another type")
                shape = self._apply(
                    node, [tl.ones(shape_of(parent)) for parent in parents], False
                ).shape
                if shape != shape_of(node):
                    raise tl.InputError(f"its shape should be {list(shape)}")

    def _apply(self, node: Fields, operands: list[tl.Tensor], executing: bool) -> Any:
        kind, dtype, shape = node.get("kind", str), type_of(node), shape_of(node)

        def stored(key: str, shape: tuple[int, ...]) -> tl.Tensor:
            bits = bits_of(node, key, dtype, shape)
            return as_tensor(bits, dtype, shape) if executing else tl.ones(shape)

        def linear(_: Fields, x: tl.Tensor) -> tl.Tensor:
            rows, columns = node.integer("out_dim"), node.integer("in_dim")
            return x @ stored("weight_bits", (rows, columns)).mT + stored("bias_bits", (rows,))

        own: dict[str, tuple[int, Callable[..., Any]]] = {
            "input": (0, lambda _: tl.ones(shape)),
            "const": (
                0,
                lambda _: stored(
                    "bits", shape_of(node, "value_shape") if "value_shape" in node else shape
                ),
            ),
            "linear": (1, linear),
            "custom": (1, partial(self._cast, executing)),
        }
        table = KINDS | own | ({} if executing else SHAPES_ONLY)
        if kind not in table or (kind == "custom" and node.get("primitive", str, "") != "cast"):
            raise Unsupported(f"a {kind} node cannot be {'executed' if executing else 'checked'}")
        arity, function = table[kind]
        if len(operands) != arity and not (arity < 0 and len(operands) > 1):
            raise tl.InputError(f"a {kind} node cannot have {len(operands)} parents")
        return function(node, *operands)

    def _cast(self, executing: bool, node: Fields, x: tl.Tensor) -> tl.Tensor:
        dtype, rounding = type_of(node), _ROUNDINGS.get(node.get("rounding", str))
        if rounding is None:
            raise tl.InputError(f"its rounding is none of {', '.join(_ROUNDINGS)}")
        if not executing:
            return x
        bits = []
        for number in as_numbers(x) if isinstance(dtype, type) else ():
            converted, flags = floats.convert(number, dtype, rounding=rounding)
            bits.append(converted.bits)
            self.flags |= flags
        return as_tensor(bits, dtype, x.shape)

    def _values(self, key: str, indices: list[int]) -> list[tl.Tensor]:
        items, tensors = self._fields.children(key, len(indices)), []
        if len(items) != len(indices):
            raise tl.InputError(f"'{key}' should have {len(indices)} entries")
        for item, node in zip(items, map(self._nodes.__getitem__, indices), strict=True):
            dtype, shape = type_of(node), shape_of(node)
            if (type_of(item), shape_of(item)) != (dtype, shape):
                raise tl.InputError(f"an entry of '{key}' has another type or shape than its node")
            tensors.append(as_tensor(bits_of(item, "bits", dtype, shape), dtype, shape))
        return tensors

    def _execute(self) -> list[list[floats.Float]]:
        self.structure()
        values = dict(zip(self._inputs, self._values("arguments", self._inputs), strict=True))
        with tl.backends.use("ieee_cpu"):
            for index, node in enumerate(self._nodes):
                if index not in values:
                    values[index] = self._apply(
                        node, [values[i] for i in node.integers("parents")], True
                    )
        found = [as_numbers(values[index]) for index in self._results]
        for index, numbers in zip(self._results, found, strict=True):
            described = {key: self._nodes[index].get(key) for key in ("dtype", "shape")}
            self.outputs.append(described | {"bits": [number.bits for number in numbers]})
        return found

    def compare(self, any_nan: bool) -> None:
        found, reference = self.execute(), self._values("reference_outputs", self._results)
        for output, (ours, theirs) in enumerate(
            zip(found, map(as_numbers, reference), strict=True)
        ):
            for place, (a, b) in enumerate(zip(ours, theirs, strict=True)):
                if a.bits != b.bits and not (any_nan and a.is_nan() and b.is_nan()):
                    raise tl.InputError(
                        f"output {output}, element {place}: {a.bits} is not {b.bits}"
                    )


def _answer(request: str, artifact: _Artifact) -> dict[str, str]:
    checks: dict[str, tuple[str, Callable[[], object]]] = {
        "structure": ("checked", artifact.structure),
        "types": ("checked", artifact.structure),
        "execute": ("executed", artifact.execute),
        "compare": ("compared", partial(artifact.compare, any_nan=True)),
        "compare_bitwise": ("compared", partial(artifact.compare, any_nan=False)),
    }
    try:
        if request not in checks:
            raise Unsupported("there is no such check")
        checks[request][1]()
        status, message = checks[request][0], "ok"
    except tl.InputError as error:
        status, message = "unsupported" if isinstance(error, Unsupported) else "failed", str(error)
    return {"name": request, "status": status, "message": message}


def ir(options: Options) -> None:
    if options.export_pytorch:
        write_artifact(options.export_pytorch, read_bytes(Path(__file__).with_name("_capture.py")))
        return print(f"wrote {options.export_pytorch}")
    if options.path is None:
        raise tl.InputError("it needs the path of an artifact, or --export-pytorch PATH")
    with opened(options.path) as fields:
        artifact = _Artifact(fields)
        checks = [
            _answer(request, artifact) for request in options.requests or ("structure", "types")
        ]
    misses = [check for check in checks if check["status"] in ("failed", "unsupported")]
    flags = {name: floats.Flags[name.upper()] in artifact.flags for name in _FLAGS}
    report = {"format": "torchlean.verification.v1", "ok": not misses, "checks": checks}
    report |= {"outputs": artifact.outputs, "conversion_flags": flags}
    print(json.dumps(report | dict.fromkeys(_LEFT_OPEN, "not_checked"), default=str))
    if misses:
        raise tl.InputError(f"{misses[0]['name']}: {misses[0]['message']}")
    return None

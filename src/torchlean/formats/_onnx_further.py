"""The ONNX ops beyond the common ones. Their modules register them, and load together."""

from collections.abc import Callable
from importlib import import_module
from typing import Any, NamedTuple, cast

from torchlean._errors import InputError
from torchlean.formats._onnx_call import Reader

ML, MICROSOFT = "ai.onnx.ml", "com.microsoft"
_MODULES = (
    "activations",
    "reductions",
    "indexing",
    "layers",
    "control",
    "quantized",
    "fused",
    "ml",
    "trees",
)


class Entry(NamedTuple):
    read: Reader
    widens: bool
    """On float16, it computes in float32."""
    signature: tuple[int, str] | None
    """The most inputs and the attributes' names, where ONNX has no schema for it."""


_ENTRIES: dict[tuple[str, str], Entry] = {}


def reads(
    names: str, domain: str = "", *, widens: bool = True, signature: tuple[int, str] | None = None
) -> Callable[[Reader], Reader]:
    def register(read: Reader) -> Reader:
        _ENTRIES.update({(domain, name): Entry(read, widens, signature) for name in names.split()})
        return read

    return register


def entries() -> dict[tuple[str, str], Entry]:
    for module in _MODULES:
        import_module(f"{__package__}._onnx_{module}")
    return _ENTRIES


def checked_entry(node: Any, domain: str, opset: int) -> Entry:
    """Whatever a reader would pass over might change the node's meaning."""
    entry = entries().get((domain, node.op_type))
    if entry is None:
        origin = f" of the domain {domain}" * bool(domain)
        remedy = "; it is a layout for one machine, so save the model at ORT_ENABLE_EXTENDED"
        raise InputError(
            f"the op {node.op_type}{origin} is not supported{remedy * ('nchwc' in domain)}"
        )
    most, types = _signature(entry, node.op_type, domain, opset)
    if len(node.input) > most:
        raise InputError(f"more than {most} inputs are not supported")
    names = [attribute.name for attribute in node.attribute]
    for attribute in node.attribute:
        if attribute.name not in types:
            raise InputError(f"the attribute '{attribute.name}' is not supported")
        if types[attribute.name] not in (None, attribute.type) or attribute.ref_attr_name:
            raise InputError(f"the attribute '{attribute.name}' has a type that is not supported")
        if names.count(attribute.name) > 1:
            raise InputError(f"the attribute '{attribute.name}' is given twice")
    return entry


def _signature(entry: Entry, name: str, domain: str, opset: int) -> tuple[int, dict[str, Any]]:
    if entry.signature is not None:
        return entry.signature[0], dict.fromkeys(entry.signature[1].split())
    import onnx.defs

    try:
        schema = onnx.defs.get_schema(name, opset, domain)
    except onnx.defs.SchemaError:
        raise InputError(f"the installed onnx knows no op {name} in opset {opset}") from None
    return schema.max_input, {
        key: int(cast(Any, item.type)) for key, item in schema.attributes.items()
    }

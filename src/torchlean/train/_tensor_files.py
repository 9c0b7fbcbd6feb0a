"""Named tensors and a header, in safetensors."""

from collections.abc import Mapping
from typing import Any

from torchlean._errors import InputError
from torchlean._files import FilePath, write_bytes
from torchlean._types import Array
from torchlean.formats._container import as_pairs, pack, unpack_any
from torchlean.formats._json import require_stamp, stamp
from torchlean.runtime._tensor import Tensor
from torchlean.storage._scalars import kind, type_name

WEIGHTS, CHECKPOINT = "weights", "checkpoint"
VERSION = 1


def write_tensors(
    path: FilePath, file_kind: str, tensors: Mapping[str, Tensor], **header: Any
) -> None:
    arrays, paired = {}, []
    for name, value in tensors.items():
        if kind(value.dtype) == "O":
            raise InputError(f"'{name}' holds {type_name(value.dtype)}, which cannot be saved")
        arrays[name] = as_pairs(value.numpy())
        if kind(value.dtype) == "c":
            paired.append(name)
    write_bytes(path, pack(file_kind, VERSION, arrays, header | {"complex": paired}))


def is_checkpoint(header: Mapping[str, Any]) -> bool:
    return bool(header.get("format") == stamp(CHECKPOINT)["format"])


def decode_tensors(data: bytes) -> tuple[dict[str, Array], dict[str, Any]]:
    """The header is empty if someone else wrote the file."""
    arrays, header = unpack_any("a file of weights", data)
    require_stamp(header, CHECKPOINT if is_checkpoint(header) else WEIGHTS, VERSION)
    try:
        for name in header.get("complex", []):
            pairs = arrays[name]
            arrays[name] = pairs.view(f"<c{2 * pairs.itemsize}").squeeze(-1)
    except (KeyError, TypeError, ValueError):
        raise InputError("its list of complex tensors is damaged") from None
    return arrays, header

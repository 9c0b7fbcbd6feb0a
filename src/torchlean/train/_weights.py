"""A model's weights, to and from a file or another model."""

import sys
from typing import Any

from torchlean._errors import InputError, located
from torchlean._files import FilePath, read_bytes
from torchlean._types import Array
from torchlean.nn._module import Module, require_same_names, require_same_shape
from torchlean.storage._scalars import is_discrete, kind, type_name
from torchlean.train._checkpoint import MODEL
from torchlean.train._tensor_files import WEIGHTS, decode_tensors, is_checkpoint, write_tensors
from torchlean.train._upstream import decode_upstream


def save_weights(model: Module, path: FilePath) -> None:
    """Write the model's state dict as safetensors, whole or not at all."""
    write_tensors(path, WEIGHTS, model.state_dict())


def load_weights(model: Module, path: FilePath, strict: bool = True) -> None:
    """Read safetensors, a Trainer's checkpoint, or a checkpoint of TorchLean's Lean library.

    Unless `strict`, names may be missing or unknown. After an error, the model has not changed.
    """
    data = read_bytes(path)
    with located(path):
        unnamed = decode_upstream(data)
        state = _named(model, data) if unnamed is None else _by_position(model, unnamed)
        for name, cell in model._all_cells():
            if name in state and state[name].dtype.kind == "c" != kind(cell.dtype):
                raise InputError(f"'{name}' is {type_name(cell.dtype)}, but complex in the file")
        model.load_state_dict(state, strict)


def copy_weights(source: Any, target: Any, strict: bool = True) -> None:
    """Give `target` the parameters and buffers of its twin. Each is our module or PyTorch's.

    Unless `strict`, names may be missing or unknown. After an error, `target` has not changed.
    """
    if not isinstance(source, Module):
        pytorch_of(source)
    state = {name: _readable(value) for name, value in source.state_dict().items()}
    if isinstance(target, Module):
        target.load_state_dict(state, strict)
        return
    torch = pytorch_of(target)
    # PyTorch would load what fits before it complains, so our own check comes first.
    places = target.state_dict()
    for name in state.keys() & places.keys():
        require_same_shape(name, tuple(places[name].shape), tuple(state[name].shape))
    if strict:
        require_same_names([name for name in places if name not in state], state, places)
    target.load_state_dict({n: torch.from_dlpack(value) for n, value in state.items()}, strict)


def pytorch_of(module: Any, wanted: str = "expected a torchlean or a PyTorch module") -> Any:
    """The package `torch`, which whoever has one of its modules has imported."""
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(module, torch.nn.Module):
        raise InputError(f"{wanted}, not a {type(module).__module__}.{type(module).__name__}")
    return torch


def _readable(value: Any) -> Any:
    """NumPy has no bfloat16."""
    return value.float() if str(value.dtype) == "torch.bfloat16" else value


def _named(model: Module, data: bytes) -> dict[str, Array]:
    arrays, header = decode_tensors(data)
    if not is_checkpoint(header):
        return arrays
    transient = {name for name, cell in model._all_cells() if not cell.persistent}
    own = {n.removeprefix(MODEL): array for n, array in arrays.items() if n.startswith(MODEL)}
    return {name: array for name, array in own.items() if name not in transient}


def _by_position(model: Module, arrays: list[Array]) -> dict[str, Array]:
    """Those files hold no integers, so a counter keeps its value."""
    cells = {name: cell for name, cell in model._named_cells().items() if cell.persistent}
    kept = {name: cell.value.numpy() for name, cell in cells.items() if is_discrete(cell.dtype)}
    names = [name for name in cells if name not in kept]
    if len(names) != len(arrays):
        raise InputError(f"the file has {len(arrays)} tensors, and the model {len(names)}")
    return kept | dict(zip(names, arrays, strict=True))

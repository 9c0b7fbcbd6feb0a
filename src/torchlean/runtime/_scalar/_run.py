"""`run` and `zip`."""

import warnings
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Literal, overload

from torchlean._errors import InputError, located
from torchlean.backends._capsule import device_name
from torchlean.backends._generated._compile import has_kernels
from torchlean.backends._maintained import profile
from torchlean.backends._profile import CURRENT, use
from torchlean.backends._route import route_of
from torchlean.floats._float import is_format
from torchlean.runtime._functions import ones, tensor
from torchlean.runtime._recording import LISTENERS, listening
from torchlean.runtime._scalar._direct import called
from torchlean.runtime._scalar._kernels import kernel_of, launched
from torchlean.runtime._scalar._probe import declared_whole, wants_a_tensor
from torchlean.runtime._scalar._recorded import StrictTape, by_paths, pointing_at_the_line
from torchlean.runtime._tape import Tape
from torchlean.runtime._tensor import Tensor
from torchlean.storage._scalars import same_type, type_name

Function = Callable[..., Any]


class Recording:
    """A result of `run`, with what `backward` needs. As a context manager, it closes itself."""

    def __init__(self, value: Tensor, device: str, tape: Tape) -> None:
        self.value = value
        """The result."""
        self.device = device
        """Where it was computed."""
        self._tape: Tape | None = tape

    def backward(self, seed: Any = None) -> Tensor:
        """The input's gradient, for a seed of the value's shape; all ones by default.

        It consumes the recording, even if it fails.
        """
        tape, self._tape = self._tape, None
        if tape is None:
            raise InputError("autograd: this recording has already been consumed or closed")
        shape, dtype = self.value.shape, self.value.dtype
        with _on(self.device):
            seed = ones(shape, dtype=dtype) if seed is None else tensor(seed, dtype)
            if seed.shape != shape:
                raise InputError(f"the seed has shape {list(seed.shape)}, not {list(shape)}")
            (gradient,) = tape.backward([self.value], [_placed(seed, self.device)], last=True)
        return _placed(gradient, self.device)

    def close(self) -> None:
        """Free the recording without differentiating. `value` stays."""
        self._tape = None

    def __enter__(self) -> "Recording":
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


@overload
def run(f: Function, x: Any, *, device: str = ..., grad: Literal[False] = ...) -> Tensor: ...
@overload
def run(f: Function, x: Any, *, device: str = ..., grad: Literal[True]) -> Recording: ...
def run(f: Function, x: Any, *, device: str = "cpu", grad: bool = False) -> Tensor | Recording:
    """Apply `f` to each element of `x`, or to all of it if `f` treats its argument as a tensor.

    A scalar function is compiled, and gives the bits that calling it would. With `grad`, the
    result is a `Recording`.
    """
    _require_function(f)
    x, whole = tensor(x), declared_whole(f)
    device = _effective(f, device, x, whole)
    if not grad and not whole and not _is_followed(x):
        result = _elementwise(f, [x], device, may_be_whole=whole is None)
        if result is not None:
            return result
        whole = True
    if whole is None:
        whole = wants_a_tensor(f, x.dtype)
    with _on(device), pointing_at_the_line():
        x = _placed(x, device)
        if not grad:
            return _placed(tensor(f(x)) if whole else by_paths(f, [x]), device)
        tape = (StrictTape if whole else Tape)([x])
        with listening((*LISTENERS.tapes, tape), LISTENERS.tracer):
            value = tensor(f(*tape.inputs)) if whole else by_paths(f, tape.inputs)
    return Recording(_placed(value, device), device, tape)


def zip(f: Function, left: Any, right: Any, *, device: str = "cpu") -> Tensor:
    """Apply the scalar function `f` to matching elements of two tensors of one shape and type."""
    _require_function(f)
    left, right = tensor(left), tensor(right)
    if left.shape != right.shape:
        raise InputError(f"zip: shapes {list(left.shape)} and {list(right.shape)} differ")
    if not same_type(left.dtype, right.dtype):
        names = f"{type_name(left.dtype)} and {type_name(right.dtype)}"
        raise InputError(f"zip: types {names} differ; convert one with .to()")
    device = _effective(f, device, left, False)
    if _is_followed(left) or _is_followed(right):
        with _on(device), pointing_at_the_line():
            return by_paths(f, [_placed(left, device), _placed(right, device)])
    result = _elementwise(f, [left, right], device, may_be_whole=False)
    assert result is not None
    return result


def _elementwise(
    f: Function, operands: Sequence[Tensor], device: str, may_be_whole: bool
) -> Tensor | None:
    """None if `f` turns out to want the whole tensor."""
    shape, dtype = operands[0].shape, operands[0].dtype
    storages = [operand.storage for operand in operands]
    kernel = kernel_of(f, storages, device) if has_kernels(dtype, device) else ""
    if not isinstance(kernel, str):
        results = launched(kernel, f, storages, device)
        return Tensor(results, shape, results.dtype)
    if may_be_whole and wants_a_tensor(f, dtype):
        return None
    if device != "cpu":
        with located(f"the function cannot run on {device}"):
            raise InputError(kernel)
    values, dtype = called(f, [storage._elements() for storage in storages], dtype)
    return Tensor._around(values.reshape(shape), dtype)


def _require_function(f: Any) -> None:
    if not callable(f):
        raise InputError(f"the first argument must be a function, not a {type(f).__name__}")


def _effective(f: Function, device: str, x: Tensor, whole: bool | None) -> str:
    if device == "cpu":
        return device
    chosen = profile(device if device == "auto" else device_name(device))
    engine = route_of(chosen).aten  # raises if there is no card
    if engine is None or has_kernels(x.dtype, chosen.device):
        return chosen.device
    if engine.holds(x.dtype) and (wants_a_tensor(f, x.dtype) if whole is None else whole):
        return chosen.device
    message = f"{type_name(x.dtype)} has no encoding on {chosen.device}, so it runs on the CPU"
    warnings.warn(message, stacklevel=3)
    return "cpu"


def _on(device: str) -> AbstractContextManager[Any]:
    return nullcontext() if CURRENT.get().profile.device == device else use(device)


def _placed(value: Tensor, device: str) -> Tensor:
    return value if is_format(value.dtype) else value.to(device)


def _is_followed(x: Tensor) -> bool:
    return x._storage is None or any(tape.follows([x], x.dtype) for tape in LISTENERS.tapes)

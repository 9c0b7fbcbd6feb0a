"""Whether a function is meant for each element, or for the whole tensor."""

import inspect
import warnings
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from torchlean.ops._operators import StandIn
from torchlean.runtime._tensor import Tensor
from torchlean.storage._scalars import DType

_BINARY = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor")
_OTHERS = ("lt", "le", "gt", "ge", "eq", "ne", "neg", "pos", "abs", "invert")
_OF_A_SCALAR = ("bool", "float", "int", "index", "complex", "hash", "round", "floor", "ceil")
_OF_A_TENSOR = ("getitem", "len", "iter", "matmul", "rmatmul", "array", "array_function")


class _Seen(BaseException):
    """Not an Exception, which the function might catch."""


def declared_whole(function: Callable[..., Any]) -> bool | None:
    """What the annotation of its first parameter says, if anything."""
    if not getattr(function, "__annotations__", None):
        return None
    first = next(iter(inspect.signature(function).parameters.values()), None)
    if first is None or first.annotation is first.empty:
        return None
    name = str(getattr(first.annotation, "__name__", first.annotation)).rpartition(".")[2]
    return {"Tensor": True, "float": False}.get(name)


def wants_a_tensor(function: Callable[..., Any], dtype: DType) -> bool:
    """It is run on a stand-in, up to the first thing that only one of the two can do."""
    try:
        with warnings.catch_warnings(action="ignore"):
            function(_Probe(dtype))
    except _Seen as seen:
        return bool(seen.args[0])
    except Exception:  # the real call will raise it again
        return False
    return False


class _Probe(StandIn):
    def __init__(self, dtype: DType) -> None:
        self._dtype = dtype

    def _goes_on(self, *operands: Any, **_: Any) -> "_Probe":
        if any(isinstance(item, Tensor | np.ndarray) and item.shape for item in operands):
            raise _Seen(True)
        return self

    def __array_ufunc__(self, _: Any, method: str, *operands: Any, **options: Any) -> "_Probe":
        if method != "__call__":
            raise _Seen(True)
        return self._goes_on(*operands)

    def __getattr__(self, name: str) -> Any:
        if isinstance(self._dtype, type) and callable(getattr(self._dtype, name, None)):
            return self._goes_on
        raise _Seen(hasattr(Tensor, name) or name.startswith("__array"))


def _deciding(whole: bool) -> Callable[..., NoReturn]:
    def decide(*_: Any, **__: Any) -> NoReturn:
        raise _Seen(whole)

    return decide


for _name in (*_BINARY, *(f"r{name}" for name in _BINARY), *_OTHERS):
    setattr(_Probe, f"__{_name}__", _Probe._goes_on)
for _name in (*_OF_A_SCALAR, *_OF_A_TENSOR):
    setattr(_Probe, f"__{_name}__", _deciding(_name in _OF_A_TENSOR))

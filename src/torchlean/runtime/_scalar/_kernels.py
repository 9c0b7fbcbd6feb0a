"""The kernel of a function, made and compared once, and kept while what it captured stays."""

import threading
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from torchlean._errors import InputError, describe
from torchlean.backends._generated._compile import compile_kernel
from torchlean.backends._generated._kernel import PATIENCE, Compiled, Unsupported
from torchlean.runtime._scalar._captured import Captured
from torchlean.runtime._scalar._comparison import compare, deeper
from torchlean.runtime._scalar._direct import as_array, results_of
from torchlean.runtime._scalar._translate import Translator
from torchlean.storage._storage import Storage, adopt

_FUNCTIONS, _VARIANTS = 256, 4


class _Entry(NamedTuple):
    captured: Captured
    kernel: Compiled | str
    """Or why there is none."""


_KNOWN: dict[Any, tuple[_Entry, ...]] = {}
_TRANSLATING = threading.RLock()


def kernel_of(
    function: Callable[..., Any], operands: Sequence[Storage], device: str
) -> Compiled | str:
    """Or why there is none."""
    identity = function.__code__ if type(function) is FunctionType else function
    key = identity, operands[0].dtype, len(operands), device
    try:
        entries = _KNOWN.get(key, ())
    except TypeError:
        return f"a {type(function).__name__} is not supported"
    for entry in entries:
        if entry.captured.hold_for(function):
            return entry.kernel
    with _TRANSLATING:
        translator = Translator(function)
        entry = _Entry(translator.captured, _made(translator, function, operands, device))
        if translator.settled:
            _KNOWN[key] = (entry, *entries)[:_VARIANTS]
        if len(_KNOWN) > _FUNCTIONS:
            del _KNOWN[next(iter(_KNOWN))]
    return entry.kernel


def launched(
    kernel: Compiled, function: Callable[..., Any], operands: Sequence[Storage], device: str
) -> Storage:
    """An element fails where the function raises, or where its integers or loops grow too large."""
    results, failed = kernel(operands, PATIENCE)
    if failed is None or not failed.any():
        return results
    columns = [operand._elements()[failed] for operand in operands]
    if device != "cpu":
        at = f"the kernel failed at element {np.argmax(failed)}"
        try:
            results_of(function, [column[:1] for column in columns])
        except Exception as error:
            raise InputError(f"{at}, where the function raises {describe(error)}") from None
        raise InputError(f"{at}: an integer passed 2^52, or a loop ran {PATIENCE:,} times")
    mended = results._elements().copy()
    mended[failed] = as_array(results_of(function, columns), results.dtype)
    return adopt(mended, results.dtype)


def _made(
    translator: Translator, function: Callable[..., Any], operands: Sequence[Storage], device: str
) -> Compiled | str:
    try:
        kernel = translator.kernel(operands[0].dtype, len(operands))
        compiled = compile_kernel(kernel, device)
    except Unsupported as error:
        return str(error)
    with deeper(translator.depth):
        compare(function, kernel, compiled, operands)
    return compiled

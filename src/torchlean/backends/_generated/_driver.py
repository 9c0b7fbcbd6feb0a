"""Compiling with NVRTC and launching with the driver, through NVIDIA's bindings."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from torchlean._errors import InputError, describe
from torchlean._extras import optional
from torchlean.backends._generated._cache import cached, fingerprint
from torchlean.backends._generated._cuda import ENTRY

EXACT = ("--fmad=false", "--ftz=false", "--prec-div=true", "--prec-sqrt=true")

_THREADS, _MOST_BLOCKS = 128, 2**16
_CAPABILITY = "CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_"


def compiled(source: str, architecture: int, form: str = "CUBIN") -> bytes:
    """Machine code, or "PTX", for sm_`architecture`. It needs no GPU."""
    options = [item.encode() for item in (*EXACT, f"--gpu-architecture=sm_{architecture}")]

    def build() -> bytes:
        (program,) = _call("nvrtcCreateProgram", source.encode(), b"kernel.cu", 0, [], [])
        try:
            _call("nvrtcCompileProgram", program, len(options), options)
            return _text(program, form)
        except InputError as error:
            log = _text(program, "ProgramLog").decode(errors="replace")
            raise InputError(describe(InputError(f"{error}: {log}"))) from None
        finally:
            _call("nvrtcDestroyProgram", program)

    return cached(fingerprint(source, options, form, _call("nvrtcVersion")), build)


def launch(source: str, card: int, stream: int, count: int, words: Sequence[int]) -> None:
    """With these 64-bit arguments, for `count` elements. It returns once the kernel has ended."""
    _call("cuCtxSetCurrent", _context(card))
    arguments = np.array(words, np.uint64)
    pointers = arguments.ctypes.data + 8 * np.arange(len(words), dtype=np.uint64)
    grid = (min(-(-count // _THREADS), _MOST_BLOCKS), 1, 1, _THREADS, 1, 1)
    _call("cuLaunchKernel", _function(source, card), *grid, 0, stream, pointers.ctypes.data, 0)
    _call("cuStreamSynchronize", stream)


@cache
def _context(card: int) -> Any:
    """The one that PyTorch uses too."""
    _call("cuInit", 0)
    return _call("cuDevicePrimaryCtxRetain", *_call("cuDeviceGet", card))[0]


@cache
def _function(source: str, card: int) -> Any:
    known, (device,) = _bindings("driver").CUdevice_attribute, _call("cuDeviceGet", card)
    (major,), (minor,) = (
        _call("cuDeviceGetAttribute", getattr(known, _CAPABILITY + part), device)
        for part in ("MAJOR", "MINOR")
    )
    (module,) = _call("cuModuleLoadData", compiled(source, 10 * major + minor))
    return _call("cuModuleGetFunction", module, ENTRY.encode())[0]


def _text(program: Any, what: str) -> bytes:
    buffer = bytearray(*_call(f"nvrtcGet{what}Size", program))
    _call(f"nvrtcGet{what}", program, buffer)
    return bytes(buffer)


def _bindings(library: str) -> Any:
    return optional(f"cuda.bindings.{library}", "cuda")


def _call(name: str, *arguments: Any) -> list[Any]:
    function = getattr(_bindings("nvrtc" if name.startswith("nvrtc") else "driver"), name)
    try:
        status, *results = function(*arguments)
    except RuntimeError as error:  # the library behind the bindings is missing
        raise InputError(f"CUDA is unavailable: {describe(error)}") from None
    if status != 0:
        raise InputError(f"{name} failed with {status.name}")
    return list(results)

"""The code under test, behind one interface."""

from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

import numpy as np

from torchlean._errors import InputError
from torchlean._extras import needs
from torchlean._types import Array
from torchlean.backends import Profile, profile, use
from torchlean.backends._generated._compile import compile_kernel
from torchlean.backends._generated._kernel import PATIENCE, Kernel
from torchlean.runtime._functions import tensor
from torchlean.runtime._replay import Replay
from torchlean.runtime._scalar._translate import Translator
from torchlean.runtime._trace import trace_graph
from torchlean.storage._scalars import FLOAT32

_PROFILES = {
    "cpu": {"reference": "checked_cpu", "blas": "blas_cpu", "aten": "aten_cpu", "ieee": "ieee_cpu"},
    "cuda": {"aten": "checked_cuda"},
}


class Tensors:
    """A profile's ops. Results have two rows: eager, and from a typed graph."""

    def __init__(self, chosen: Profile) -> None:
        self.profile = chosen

    def primitive(self, op: str, *operands: Array) -> Array | None:
        """None for the fused multiply-add, which is no op."""
        return None if op == "fma" else self.call(lambda x, *rest: x._op(op, *rest), *operands)

    def call(self, function: Callable[..., Any], *operands: Array) -> Array:
        with use(self.profile):
            inputs = [tensor(item, device=self.profile.device) for item in operands]
            (replayed,) = Replay(trace_graph(function, inputs)).run(*inputs)
            return np.stack([function(*inputs).numpy(), replayed.numpy()])


class Generated:
    """The kernels that `run` and `zip` make. Results have one row."""

    def __init__(self, device: str) -> None:
        self._device = device

    def primitive(self, op: str, *operands: Array) -> Array:
        return self._launch(Kernel.of(op, FLOAT32, len(operands)), operands)

    def call(self, function: Callable[..., Any], *operands: Array) -> Array:
        return self._launch(Translator(function).kernel(FLOAT32, len(operands)), operands)

    def _launch(self, kernel: Kernel, operands: tuple[Array, ...]) -> Array:
        storages = [tensor(item).storage for item in operands]
        return compile_kernel(kernel, self._device)(storages, PATIENCE)[0]._elements()[None]


Provider = Tensors | Generated


def providers_on(device: str, wanted: tuple[str, ...]) -> dict[str, Provider | str]:
    """Each provider, or why it is left out. One that was asked for by name is never left out."""
    with use(device) as default:  # raises if the device is not there
        profiles = _PROFILES[default.device]
    found: dict[str, Provider | str] = {n: Tensors(profile(p)) for n, p in profiles.items()}
    found["generated"] = Generated(default.device)
    for name in wanted:
        if name not in found:
            raise InputError(
                f"{default.device} has no provider {name} (it has: {' | '.join(found)})"
            )
    if wanted:
        return {name: found[name] for name in wanted}
    if find_spec("torch") is None:
        found["aten"] = f"it {needs('PyTorch', 'torch')}"
    if default.device == "cuda" and find_spec("cuda") is None:
        found["generated"] = f"it {needs('NVRTC', 'cuda')}"
    return found

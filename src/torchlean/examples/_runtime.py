"""What the runtime flags choose."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from torchlean._errors import InputError
from torchlean.backends import profile, use

_ARITHMETIC = {"native": ("native binary32", "Float32"), "ieee": ("software binary32", "IEEE32")}


@dataclass(frozen=True)
class Runtime:
    device: str
    arithmetic: str
    execution: str
    seed: int
    show_backend: bool

    @contextmanager
    def running(self, command: str, title: str) -> Iterator[None]:
        chosen = profile(self.device)
        if self.arithmetic not in _ARITHMETIC:
            raise InputError(
                "supervised training supports native or IEEE arithmetic; "
                "for complex-valued training, use torchlean.grad on complex tensors"
            )
        if self.arithmetic == "ieee":
            if chosen.device != "cpu":
                raise InputError("`--arithmetic ieee` runs on the CPU only")
            chosen = profile("ieee_cpu")
        with use(chosen, report=print if self.show_backend else None):
            print(f"[TorchLean] arithmetic: {_ARITHMETIC[self.arithmetic][0]}")
            print(f"[TorchLean] execution: {self.execution}")
            print(f"[TorchLean] device: {chosen.device}")
            print(f"{command}: {title} (device={chosen.device})")
            yield
        print(f"{command}: ok")

    def summary(self, steps: int, before: float, after: float) -> str:
        scalar = _ARITHMETIC[self.arithmetic][1]
        losses = f"{before:.6f} -> {after:.6f}"
        return f"steps={steps} arithmetic={self.arithmetic} scalar={scalar} loss={losses}"

"""One run of a command: its flags, as attributes, and its files."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import numpy as np

import torchlean as tl
from torchlean._files import make_folder, require_writable
from torchlean._types import Array

_ARITHMETIC = {
    "native": "native binary32",
    "ieee": "software binary32",
    "complex": "complex binary32",
}


class Run(SimpleNamespace):
    device: str

    @contextmanager
    def running(self, banner: bool) -> Iterator[None]:
        chosen = tl.backends.profile(self.device)
        if self.arithmetic == "ieee":
            if chosen.device != "cpu":
                raise tl.InputError("`--arithmetic ieee` runs on the CPU only")
            chosen = tl.backends.profile("ieee_cpu")
        self.device, self.random = chosen.device, np.random.default_rng(self.seed)
        # Where standard output is the product, the report must stay out of it.
        stream = sys.stdout if banner else sys.stderr
        report = (lambda entry: print(entry, file=stream)) if self.show_backend else None
        before = tl.backends.is_deterministic()
        try:
            tl.backends.set_deterministic(True)
            with tl.backends.use(chosen, report=report):
                if banner:
                    print(f"[TorchLean] arithmetic: {_ARITHMETIC[self.arithmetic]}")
                    print(f"[TorchLean] execution: {self.execution}")
                    print(f"[TorchLean] device: {self.device}")
                    print(f"{self.command}: {self.title} (device={self.device})")
                yield
        except FloatingPointError as error:
            raise tl.InputError(str(error)) from None
        finally:
            tl.backends.set_deterministic(before)
        if banner:
            print(f"{self.command}: ok")

    def outputs(self, *names: str) -> None:
        """Make room for the files that these flags name, so that a long run does not fail late."""
        for path in filter(None, map(vars(self).get, names)):
            make_folder(path.parent)
            require_writable(path, ())


def prepared(path: Path, how: str) -> Path:
    if not path.exists():
        raise tl.InputError(f"{path}: there is no such file; `torchlean data {how}` makes the data")
    return path


def arrays(
    how: str, rows: int | str, *files: tuple[Path, tuple[int | None, ...] | None]
) -> list[Array]:
    """The first `rows` of each file, which has the shape beside it."""
    found = [tl.data.load_npy(prepared(path, how), shape) for path, shape in files]
    counts = {len(np.atleast_1d(array)) for array in found}
    names = " and ".join(str(path) for path, _ in files)
    if len(counts) > 1:
        raise tl.InputError(f"{names} differ in their number of rows")
    if isinstance(rows, int) and rows > min(counts):
        raise tl.InputError(f"{names}: {rows} rows were asked for, and there are {min(counts)}")
    return [array[: rows if isinstance(rows, int) else None].astype(np.float32) for array in found]


def held_out(share: float, *columns: Array) -> tuple[tuple[Array, ...], tuple[Array, ...]]:
    """The rows to train on, and the last `share` of them; with a share of 0, nothing."""
    cut = len(columns[0]) - round(share * len(columns[0]))
    if share and not 0 < cut < len(columns[0]):
        raise tl.InputError(f"--holdout {share} of {len(columns[0])} rows leaves one side empty")
    return tuple(c[:cut] for c in columns), tuple(c[cut:] for c in columns if share)


def require(holds: object, claim: str) -> None:
    if not holds:
        raise tl.InputError(f"a numeric check failed: {claim}")


def numbers(values: object) -> str:
    """With six decimals, and no sign on a zero."""
    items = np.asarray(values).tolist()
    if isinstance(items, list):
        return f"[{', '.join(map(numbers, items))}]"
    return f"{items:z.6f}"

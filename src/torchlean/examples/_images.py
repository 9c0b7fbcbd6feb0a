"""Images for the examples."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

import torchlean as tl
from torchlean._types import Array
from torchlean.examples._run import Run, arrays

CIFAR10, CIFAR10_HOW = Path("data/real/cifar10/cifar10_train"), "download --cifar10"
_SHIFT = 8
"""An image moves by up to its side over this."""


def labelled(run: Run, stem: Path = CIFAR10, how: str = CIFAR10_HOW) -> tuple[Array, Array]:
    label_file = run.y or Path(f"{stem}_y.npy")
    files = (run.x or Path(f"{stem}_X.npy"), (None, 3, 32, 32)), (label_file, (None,))
    x, y = arrays(how, run.n_total, *files)
    if not np.isin(y, range(10)).all():
        raise tl.InputError(f"{label_file}: labels must be whole numbers from 0 to 9")
    return x, y.astype(np.int64)


def cropped(images: Array, side: int) -> Array:
    if side > images.shape[-1]:
        raise tl.InputError(f"--crop must be at most {images.shape[-1]}")
    return images[..., :side, :side]


def augmented(x: Array, y: Array, rows: int) -> Callable[..., tuple[Array, Array]]:
    """Batches for `Trainer.fit`, each image shifted and perhaps mirrored."""
    side = x.shape[-1]
    margin = side // _SHIFT
    padded = np.pad(x, [(0, 0), (0, 0), (margin, margin), (margin, margin)], "reflect")
    views = np.lib.stride_tricks.sliding_window_view(padded, (side, side), (2, 3))

    def batch(step: int, random: np.random.Generator) -> tuple[Array, Array]:
        chosen = random.integers(len(x), size=rows)
        top, left = random.integers(2 * margin + 1, size=(2, rows))
        images = views[chosen, :, top, left]
        return np.where(random.random((rows, 1, 1, 1)) < 0.5, images, images[..., ::-1]), y[chosen]

    return batch

"""Small made-up data sets, for trying the loaders offline."""

from pathlib import Path

import numpy as np

from torchlean.data._loaders import save_csv, save_npy

_IMAGES, _SIDE = 200, 6


def write_samples(folder: Path, seed: int) -> list[str]:
    axis = np.linspace(-1, 1, 5)
    x = np.array([(first, second) for first in axis for second in axis])
    y = (x @ [0.7, -0.4] + 0.5 * x.prod(1))[:, None]

    random = np.random.default_rng(seed)
    labels = random.permutation(np.arange(_IMAGES) % 10)
    images = random.uniform(0, 0.3, (_IMAGES, 3, 32, 32))
    for image, label in zip(images, labels, strict=True):
        top, left = 4 + 16 * (label // 5), 1 + _SIDE * (label % 5)
        image[label % 3, top : top + _SIDE, left : left + _SIDE] += 0.7
    return [
        save_csv(folder / "small_regression.csv", ["x1", "x2", "y"], np.hstack([x, y])),
        save_npy(folder / "small_regression_X.npy", x),
        save_npy(folder / "small_regression_y.npy", y),
        save_npy(folder / "small_cifar10like_X.npy", images),
        save_npy(folder / "small_cifar10like_y.npy", labels),
    ]

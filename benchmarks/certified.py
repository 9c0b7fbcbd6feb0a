"""Certified accuracy, and the time it takes.

    python benchmarks/certified.py digits
    python benchmarks/certified.py mnist IMAGES.npz

The archive holds uint8 `images` and `labels`; the last fifth of them is the test set.
"""

import argparse
import time
from collections import Counter

import numpy as np

import torchlean as tl
from torchlean import nn, optim


def read_images(path):
    """Channels first, from 0 to 1."""
    with np.load(path) as archive:
        x, y = np.float32(archive["images"] / 255), archive["labels"].astype(np.int64)
    return (x[:, None] if x.ndim == 3 else x.transpose(0, 3, 1, 2).copy()), y


def digits(options):
    from sklearn.datasets import load_digits

    x, y = load_digits(return_X_y=True)
    order = np.random.default_rng(options.seed).permutation(len(x))
    model = nn.Sequential(nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 10))
    trainer = tl.Trainer(model, nn.cross_entropy, optim.Adam(lr=1e-2), seed=options.seed)
    measure(trainer, x[order] / 16, y[order], 360, 0.02, 500, options)


def mnist(options):
    with np.load(options.archive) as archive:
        x, y = archive["images"].reshape(-1, 784) / 255, archive["labels"].astype(np.int64)
    model = nn.Sequential(nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 10))
    loss = tl.IntervalLoss(0.1, clip=(0, 1), warmup=100, ramp=1000)
    trainer = tl.Trainer(model, loss, optim.Adam(lr=1e-3), seed=options.seed)
    measure(trainer, x, y, len(x) // 5, 0.1, 2500, options)


def measure(trainer, x, y, test_size, eps, steps, options):
    x, started = np.float32(x), time.perf_counter()
    trainer.fit(x[:-test_size], y[:-test_size], steps=steps, batch_size=64)
    print(f"{steps} steps on {len(x) - test_size} images: {time.perf_counter() - started:.1f} s")
    test = x[-test_size:], y[-test_size:]
    report = tl.certify(trainer.model, *test, eps, clip=(0, 1), workers=options.workers)
    print(f"{report}\n{dict(Counter(report.verdicts))}: {report.seconds:.1f} s")


if __name__ == "__main__":
    shared = argparse.ArgumentParser(add_help=False)
    shared.add_argument("--seed", type=int, default=0)
    shared.add_argument("--workers", type=int)
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    commands = parser.add_subparsers(required=True)
    commands.add_parser("digits", parents=[shared]).set_defaults(run=digits)
    command = commands.add_parser("mnist", parents=[shared])
    command.add_argument("archive")
    command.set_defaults(run=mnist)
    options = parser.parse_args()
    options.run(options)

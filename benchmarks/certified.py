"""Certified accuracy, and the time it takes.

    python benchmarks/certified.py digits
    python benchmarks/certified.py mnist IMAGES.npz
    python benchmarks/certified.py conv IMAGES.npz --methods plain ibp crown-ibp sabr

An archive holds uint8 `images` and `labels`. Without `--test`, its last fifth is the test set.
"""

import argparse
import time
from collections import Counter
from fractions import Fraction

import numpy as np
from train_models import certifiable

import torchlean as tl
from torchlean import nn, optim

BATCH = 64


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
    train, test = split(np.float32(x[order] / 16), y[order], 360)
    measure(trainer, train, test, 0.02, 500, options)


def mnist(options):
    x, y = read_images(options.archive)
    model = nn.Sequential(nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 10))
    loss = tl.IntervalLoss(0.1, clip=(0, 1), warmup=100, ramp=1000)
    trainer = tl.Trainer(model, loss, optim.Adam(lr=1e-3), seed=options.seed)
    measure(trainer, *split(x.reshape(len(x), -1), y), 0.1, 2500, options)


def conv(options):
    train = read_images(options.archive)
    train, test = (train, read_images(options.test)) if options.test else split(*train)
    if options.tune:
        train, test = split(*train)
    steps, eps = options.steps, float(options.eps)
    for method in options.methods:
        model, loss = certifiable(nn, train[0].shape[1:]), nn.cross_entropy
        if method != "plain":
            schedule = {"warmup": steps // 40, "ramp": steps // 4}
            loss = tl.IntervalLoss(eps, clip=(0, 1), method=method, **schedule)
            loss.initialize(model, options.seed)
        optimizer = optim.Adam(optim.WarmupCosineLR(options.lr, steps // 40, steps))
        trainer = tl.Trainer(model, loss, optimizer, seed=options.seed, clip_grad_norm=10)
        print(method)
        measure(trainer, [shifted(*train, options.shift)], test, eps, steps, options)


def split(x, y, size=None):
    size = size or len(x) // 5
    return (x[:-size], y[:-size]), (x[-size:], y[-size:])


def shifted(x, y, most):
    """Batches of images, each moved by up to so many pixels."""
    padded = np.pad(x, [(0, 0), (0, 0), (most, most), (most, most)], "edge")
    moved = np.lib.stride_tricks.sliding_window_view(padded, x.shape[2:], (2, 3))

    def batch(step, random):
        rows = random.choice(len(x), BATCH, replace=False)
        return moved[rows, :, *random.integers(2 * most + 1, size=(2, BATCH))], y[rows]

    return batch


def measure(trainer, train, test, eps, steps, options):
    started, used = time.perf_counter(), time.process_time()
    trainer.fit(*train, steps=steps, batch_size=BATCH)
    seconds, used = time.perf_counter() - started, time.process_time() - used
    print(f"{steps} steps: {seconds:.1f} s, and {used:.1f} s of processor time", flush=True)
    limits = {"workers": options.workers, "timeout": options.timeout}
    report = tl.certify(trainer.model, *test, eps, clip=(0, 1), **limits)
    print(f"{report}\n{dict(Counter(report.verdicts))}: {report.seconds:.1f} s", flush=True)


if __name__ == "__main__":
    shared = argparse.ArgumentParser(add_help=False)
    shared.add_argument("--seed", type=int, default=0)
    shared.add_argument("--workers", type=int)
    shared.add_argument("--timeout", type=float, default=10, help="for each image")
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    commands = parser.add_subparsers(required=True)
    commands.add_parser("digits", parents=[shared]).set_defaults(run=digits)
    command = commands.add_parser("mnist", parents=[shared])
    command.add_argument("archive")
    command.set_defaults(run=mnist)
    command = commands.add_parser("conv", parents=[shared])
    command.add_argument("archive")
    command.add_argument("--test", help="another archive")
    command.add_argument("--tune", action="store_true", help="test on a fifth of the training set")
    command.add_argument("--methods", nargs="+", default=["ibp"])
    command.add_argument("--eps", type=Fraction, default=0.1)
    command.add_argument("--steps", type=int, default=2000)
    command.add_argument("--lr", type=float, default=3e-3)
    command.add_argument("--shift", type=int, default=2)
    command.set_defaults(run=conv)
    options = parser.parse_args()
    options.run(options)

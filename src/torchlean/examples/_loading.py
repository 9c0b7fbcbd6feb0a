"""From files to a trained model."""

from pathlib import Path

import numpy as np

import torchlean as tl
from torchlean import nn, optim
from torchlean._types import Array
from torchlean.examples._images import CIFAR10, CIFAR10_HOW, labelled
from torchlean.examples._run import Run, arrays, held_out, numbers, prepared
from torchlean.examples._training import (
    compare_classes,
    compare_regression,
    finish,
    train,
    trainer_for,
)
from torchlean.nn import models

_ROWS_TO_CHECK = 16


def data_csv(run: Run) -> None:
    path = prepared(run.csv or run.data_dir / "small_regression.csv", "samples")
    table = tl.data.load_csv(path)
    if table.shape[1] < 2:
        raise tl.InputError(f"{path}: it needs a column of inputs and one of targets")
    print(f"{path}: {len(table)} rows of {table.shape[1]} finite numbers")
    _regress(run, table[:, :-1], table[:, -1:])


def data_npy(run: Run) -> None:
    paths = (
        run.x or run.data_dir / "small_regression_X.npy",
        run.y or run.data_dir / "small_regression_y.npy",
    )
    x, y = arrays("samples", "all", *((path, (None, None)) for path in paths))
    for path in paths:
        stored = tl.data.load_npy(path)
        print(f"{path}: dtype={stored.dtype} shape={stored.shape}")
    _regress(run, x, y)


def _regress(run: Run, inputs: Array, targets: Array) -> None:
    order = run.random.permutation(len(inputs))
    (x, y), test = held_out(run.holdout, inputs[order], targets[order])
    if run.batch > len(x):
        raise tl.InputError(f"--batch {run.batch} exceeds the {len(x)} training rows")

    model = nn.MLP(x.shape[1], run.hidden, y.shape[1])
    log = train(run, trainer_for(run, model, nn.mse_loss, optim.Adam(run.lr)), x, y, rows=run.batch)
    compare_regression(log, model, y, *test)
    print(f"prediction at {numbers(x[0])} = {numbers(model(x[0]))}, target = {numbers(y[0])}")
    finish(run, log, model, x[:1])


def data_cifar10(run: Run) -> None:
    stem = CIFAR10 if run.real_cifar10 else Path("data/samples/small_cifar10like")
    how = CIFAR10_HOW if run.real_cifar10 else "samples"
    images, labels = labelled(run, (run.data_dir or stem.parent) / stem.name, how)
    size = run.train_size or min(
        4 * len(images) // 5 or 1, _ROWS_TO_CHECK if run.check_only else len(images)
    )
    if size > len(images):
        raise tl.InputError(f"--train-size {size} exceeds the {len(images)} rows")
    seen, unseen = np.split(run.random.permutation(len(images)), [size])
    print(f"images={images.shape} train={len(seen)} test={len(unseen)}")
    if run.check_only:
        return

    model = models.CNN(images.shape[1:], 10, channels=(run.channels, 2 * run.channels))
    trainer = trainer_for(run, model, nn.cross_entropy, optim.Adam(run.lr))
    run.steps = run.epochs * max(size // run.batch, 1)
    log = train(run, trainer, images[seen], labels[seen], rows=run.batch)
    if len(unseen):
        compare_classes(log, model, labels[seen], images[unseen], labels[unseen])
    finish(run, log, model, images[:1])

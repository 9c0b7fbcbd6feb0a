"""Classifying and rebuilding CIFAR-10's images."""

from functools import partial
from typing import Any

import numpy as np

import torchlean as tl
from torchlean import nn, optim
from torchlean.examples._images import augmented, cropped, labelled
from torchlean.examples._run import Run, held_out
from torchlean.examples._training import (
    compare,
    compare_classes,
    compare_regression,
    finish,
    rate,
    train,
    trainer_for,
    transformer_sizes,
)
from torchlean.nn import models


class _Centred(nn.Module):
    """Part of the model, so that a property of the exported one is about pixels."""

    def forward(self, input: tl.Tensor) -> Any:
        return (input - 0.5) * 4


def _channels(run: Run) -> list[int]:
    return [run.channels * 2**stage for stage in range(run.stages)]


def cnn(run: Run) -> None:
    shape = 3, run.crop, run.crop
    _classify(run, models.CNN(shape, 10, channels=_channels(run), stride=run.stride))


def resnet(run: Run) -> None:
    options = {"num_blocks": run.layers, "batch_norm": run.batch_norm}
    _classify(run, models.ResNet((3, run.crop, run.crop), 10, channels=_channels(run), **options))


def vit(run: Run) -> None:
    shape = 3, run.crop, run.crop
    _classify(run, models.ViT(shape, 10, patch_size=run.patch, **transformer_sizes(run)))


def _classify(run: Run, network: nn.Module) -> None:
    images, labels = labelled(run)
    (x, y), test = held_out(run.holdout, cropped(images, run.crop), labels)

    model = nn.Sequential(_Centred(), network)
    trainer = trainer_for(run, model, nn.cross_entropy, optim.Adam(rate(run)))
    data = (augmented(x, y, run.batch_size), None) if run.augment else (x, y)
    log = train(run, trainer, *data, rows=run.batch_size)
    compare_classes(log, model, y, *test)
    finish(run, log, model, x[:1])


def autoencoder(run: Run) -> None:
    images, _ = labelled(run)
    if run.features > images[0].size:
        raise tl.InputError(f"--features must be at most {images[0].size}")
    flat = images.reshape(len(images), -1)[:, : run.features]
    (x, _), test = held_out(run.holdout, flat, flat)

    model = models.Autoencoder([run.features, run.hidden, run.code])
    trainer = trainer_for(run, model, nn.mse_loss, optim.Adam(rate(run)))
    log = train(run, trainer, x, x, rows=run.batch_size)
    compare_regression(log, model, x, *test)
    finish(run, log, model, x[:1])


def mae(run: Run) -> None:
    (x,), test = held_out(run.holdout, cropped(labelled(run)[0], run.crop))

    model = models.MaskedAutoencoder(x.shape[1:], patch_size=run.patch, **transformer_sizes(run))
    loss = partial(nn.mse_loss, weight=model.pixel_mask())
    trainer = trainer_for(run, model, loss, optim.Adam(rate(run)))
    log = train(run, trainer, x, x, rows=run.batch_size)
    for images in test:
        baseline = loss(np.broadcast_to(x.mean(0), images.shape), images).item()
        compare(log, "mse", trainer.evaluate(images, images)["loss"], baseline, "the mean image")
    finish(run, log, model)

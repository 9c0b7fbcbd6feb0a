"""Small models and data for the Trainer's tests."""

import numpy as np

import torchlean as tl
from torchlean import nn, optim

_random = np.random.default_rng(0)
X = _random.normal(size=(22, 4)).astype(np.float32)
Y = (X[:, :3] + 0.3 * X[:, 3:]).argmax(1)

MODES = ["eager", "typed-graph"]


def plain():
    return nn.Sequential(nn.Linear(4, 6), nn.Tanh(), nn.Linear(6, 3))


def stateful():
    return nn.Sequential(nn.Linear(4, 6), nn.BatchNorm1d(6), nn.Dropout(0.3), nn.Linear(6, 3))


def trainer(model=None, loss=nn.cross_entropy, optimizer=None, **options):
    model = stateful() if model is None else model
    return tl.Trainer(model, loss, optimizer or optim.Adam(0.05), **options)


def bits(model):
    return {name: cell.value.numpy().tobytes() for name, cell in model._named_cells().items()}

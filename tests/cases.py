"""A row of the table that compares us with PyTorch."""

from typing import NamedTuple

import numpy as np

_random = np.random.default_rng(0)


class Case(NamedTuple):
    """Two functions or two modules, and their inputs. Our module gets the other's state dict."""

    ours: object
    theirs: object
    inputs: tuple
    tolerance: float = 2e-5


def normal(*shape):
    return _random.normal(size=shape).astype(np.float32)


def positive(*shape):
    return _random.uniform(0.1, 3, shape).astype(np.float32)


def integers(limit, *shape):
    return _random.integers(limit, size=shape)


def same(function, *inputs):
    """For an expression that reads alike in both libraries."""
    return Case(function, function, inputs)

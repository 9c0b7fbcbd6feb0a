"""First weights under which intervals do not widen from layer to layer."""

import math
from typing import Any

import numpy as np

from torchlean._allowed import COUNT
from torchlean._errors import InputError
from torchlean.nn._convolution import _Conv
from torchlean.nn._linear import Linear
from torchlean.nn._module import Module
from torchlean.train._weights import pytorch_of


def narrow_weights(model: Any, seed: int) -> None:
    """Normal, with deviation √(2π) / fan-in: a row's magnitudes add up to 2, and a ReLU halves."""
    COUNT.require("seed", seed)
    if isinstance(model, Module):
        model._draw(seed, again=False)
        kinds: tuple[type, ...] = Linear, _Conv
        trained = dict(model.named_parameters())
    else:
        theirs = pytorch_of(model).nn
        kinds = theirs.Linear, theirs.Conv1d, theirs.Conv2d, theirs.Conv3d
        trained = {name: item for name, item in model.named_parameters() if item.requires_grad}
    layers = [name for name, layer in model.named_modules() if isinstance(layer, kinds)]
    if not layers:
        raise InputError("the model has no dense or convolutional layer to initialize")
    random, state = np.random.default_rng(seed), {}
    # No ReLU follows the last one.
    for name in (f"{layer}.weight".removeprefix(".") for layer in layers[:-1]):
        if name in trained:
            shape = tuple(trained[name].shape)
            state[name] = random.normal(0, math.sqrt(math.tau) / math.prod(shape[1:]), shape)
    if not isinstance(model, Module):
        state = {name: pytorch_of(model).from_numpy(array) for name, array in state.items()}
    model.load_state_dict(state, strict=False)

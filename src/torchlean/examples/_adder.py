"""A GPT that adds two digits. 8 + 7 is the tokens 8 7 5 1: the sum's digits come reversed."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import torchlean as tl
from torchlean import optim
from torchlean._types import Array
from torchlean.examples._run import Run
from torchlean.examples._text import next_token_loss, typed_lines
from torchlean.examples._training import (
    compare,
    finish,
    rate,
    train,
    trainer_for,
    transformer_sizes,
)
from torchlean.nn.models import CausalTransformer

_OPTIMIZERS: dict[str, Callable[..., Any]] = {
    "adamw": partial(optim.AdamW, betas=(0.9, 0.95), weight_decay=0.1),
    "adam": partial(optim.Adam, betas=(0.9, 0.95)),
    "sgd": optim.SGD,
    "adagrad": optim.Adagrad,
    "rmsprop": optim.RMSprop,
    "adadelta": optim.Adadelta,
}
_IGNORED = -100


def _pair(text: str) -> list[int]:
    found = re.fullmatch(r"\s*([0-9])\s*\+\s*([0-9])\s*", text)
    if found is None:
        raise tl.InputError(f"expected two digits, as in 7+8, got `{text}`")
    return [int(digit) for digit in found.groups()]


def gpt_adder(run: Run) -> None:
    probes = [[run.a, run.b], *map(_pair, filter(None, run.probes.split(",")))]
    if run.train_split and run.overfit_probe:
        raise tl.InputError("choose one of --train-split and --overfit-probe")
    every = run.random.permutation([(a, b) for a in range(10) for b in range(10)])
    pairs = np.array(probes[:1]) if run.overfit_probe else every[: 80 if run.train_split else 100]
    tens, ones = np.divmod(pairs.sum(1), 10)
    x, y = np.column_stack([pairs, ones]), np.column_stack([0 * ones + _IGNORED, ones, tens])

    model = CausalTransformer(10, 3, **transformer_sizes(run))
    trainer = trainer_for(run, model, next_token_loss, _OPTIMIZERS[run.optim](rate(run)))
    x, y = (np.tile(part, (run.batch_size, 1)) for part in (x, y))
    log = train(run, trainer, x, y, rows=len(x))

    def add(given: Array) -> Array:
        return np.asarray(model.generate(given, 2).numpy()[:, 2:] @ [1, 10])

    right = add(every) == every.sum(1)
    print(f"accuracy={right.sum()}/100")
    if run.train_split:
        commonest = every[80:].sum(1) == np.bincount(pairs.sum(1)).argmax()
        compare(log, "accuracy", right[80:].mean(), commonest.mean(), "the commonest sum")
    for (a, b), total in dict(zip(map(tuple, probes), add(np.array(probes)), strict=True)).items():
        print(f"{a} + {b} = {total}")
    finish(run, log, model)
    for line in typed_lines() if run.interactive else ():
        try:
            print(add(np.array([_pair(line)])).item())
        except tl.InputError as error:
            print(error)

"""Regression on tables and on a time series."""

from pathlib import Path

import numpy as np

import torchlean as tl
from torchlean import nn, optim
from torchlean._errors import located
from torchlean.examples._run import Run, arrays, held_out, prepared
from torchlean.examples._training import compare, finish, predictions, rate, train, trainer_for
from torchlean.formats._json import read_object, require_stamp
from torchlean.nn import models

_CARS_IN_AN_ITEM = 5


def mlp(run: Run) -> None:
    _fit_cars(run, nn.MLP(7, [run.hidden] * run.layers, 1))


def kan(run: Run) -> None:
    _fit_cars(run, models.KAN([7, 1], num_basis=run.basis))


def _fit_cars(run: Run, model: nn.Module) -> None:
    path = prepared(run.csv or Path("data/real/auto_mpg/auto_mpg.csv"), "download --auto-mpg")
    table = run.random.permutation(tl.data.load_csv(path, [*(f"x{n}" for n in range(1, 8)), "y"]))
    (x, y), test = held_out(run.holdout, table[:, :-1], table[:, -1:])

    trainer = trainer_for(run, model, nn.mse_loss, optim.Adam(rate(run)))
    log = train(run, trainer, x, y, rows=_CARS_IN_AN_ITEM * run.batch_size)
    if test:
        measure, scale = _unit(path)
        found, baseline = (np.mean((g - test[1]) ** 2) for g in (model(test[0]).numpy(), y.mean()))
        compare(log, measure, scale * found**0.5, scale * baseline**0.5, "the training mean")
    finish(run, log, model, x[:1])


def _unit(table: Path) -> tuple[str, float]:
    """`torchlean data` leaves the ranges that it scaled by beside the table."""
    path = table.with_suffix(".ranges.json")
    if not path.exists():
        return "rmse", 1.0
    document = read_object(path)
    with located(path):
        require_stamp(document, "ranges")
        match document:
            case {"ranges": {"y": [int() | float() as least, int() | float() as most]}}:
                return "rmse_mpg", most - least
        raise tl.InputError("it gives no range of y")


def lstm_regression(run: Run) -> None:
    windows, targets = arrays(
        "download --household-power",
        run.windows,
        (run.x or run.data_dir / "household_power_X.npy", (None, 24, 1)),
        (run.y or run.data_dir / "household_power_Y.npy", (None, 24, 1)),
    )
    (x, y), test = held_out(run.holdout, windows, targets)

    model: nn.Module = models.RecurrentModel(1, run.hidden, 1)
    model = nn.Residual(model) if run.residual else model
    optimizer = optim.Adam(rate(run), weight_decay=run.weight_decay)
    trainer = trainer_for(run, model, nn.mse_loss, optimizer)
    log = train(run, trainer, x, y, rows=run.batch_size)
    if test:
        # Windows overlap, so only the last hour of a held-out one was never a training target.
        guesses = predictions(model, test[0]), test[0]
        found, baseline = (float(np.mean((guess - test[1])[:, -1] ** 2)) for guess in guesses)
        compare(log, "mse", found, baseline, "repeating the last value")

    shown = min(run.report_offset, len(windows) - 1)
    print(f"forecast for window {shown}:")
    forecast = model(windows[shown : shown + 1]).numpy().ravel()
    for hour, (guess, truth) in enumerate(zip(forecast, targets[shown].ravel(), strict=True), 1):
        print(f"  hour {hour}: prediction={guess:.6f} target={truth:.6f}")
    finish(run, log, model, x[:1])

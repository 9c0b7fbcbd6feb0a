"""A Fourier neural operator, and regression in complex numbers."""

from pathlib import Path
from typing import Any

import numpy as np

import torchlean as tl
from torchlean import nn, optim
from torchlean._types import Array
from torchlean.data._loaders import save_csv
from torchlean.examples._run import Run, arrays, require
from torchlean.examples._training import compare, finish, predictions, rate, train, trainer_for
from torchlean.nn import models


def _burgers(part: str, rows: int | str, *given: Path | None) -> list[Array]:
    usual = (Path(f"data/real/fno/burgers_{part}_{side}.npy") for side in "Xy")
    files = [(own or path, (None, None)) for own, path in zip(given, usual, strict=True)]
    return arrays("burgers --solve", rows, *files)


def fno1d_burgers(run: Run) -> None:
    x, y = _burgers("train", run.train_rows, run.x, run.y)
    test_x, test_y = _burgers("test", run.test_rows, run.test_x, run.test_y)
    grid, scored = x.shape[1], slice(None if run.eval_rows == "all" else run.eval_rows)
    if any(other.shape[1] != grid for other in (y, test_x, test_y)):
        raise tl.InputError("the four arrays must have one number of grid points")
    run.outputs("plot_csv")

    model = models.FNO(grid, width=run.width, modes=run.modes, num_blocks=run.layers)
    trainer = trainer_for(run, model, nn.mse_loss, optim.Adam(rate(run)))
    log = tl.TrainLog()

    def validate() -> dict[str, float]:
        pairs = {"train_mse": (x[scored], y[scored]), "test_mse": (test_x[scored], test_y[scored])}
        errors = {name: trainer.evaluate(*pair)["loss"] for name, pair in pairs.items()}
        print(f"step {trainer.steps}:", *(f"{name}={error:.6f}" for name, error in errors.items()))
        log.record(trainer.steps, **errors)
        return errors

    validate()
    period = max(run.steps // 10, 1)
    train(run, trainer, x, y, rows=run.batch_size, validation=validate, eval_every=period)
    guess, sizes = predictions(model, test_x), np.linalg.norm(test_y, axis=1)
    found, baseline = (np.mean(np.linalg.norm(g - test_y, axis=1) / sizes) for g in (guess, test_x))
    compare(log, "relative_error", found, baseline, "the initial values")
    finish(run, log, model, x[:1])
    table = np.stack([range(grid), np.arange(grid) / grid, test_x[0], test_y[0], guess[0]], 1)
    print("wrote", save_csv(run.plot_csv, ["i", "x", "input", "target", "prediction"], table))


class _Line(nn.Module):
    def __init__(self) -> None:
        self.weight, self.bias = nn.Parameter(0j), nn.Parameter(0j)

    def forward(self, input: Any) -> Any:
        return self.weight * input + self.bias


def complex_regression(run: Run) -> None:
    z = np.array([1, -1, 1j, -1j], np.complex64)
    target, probe, model = (2 - 1j) * z + (0.5 + 0.75j), tl.tensor(2 + 3j), _Line()
    run.outputs("checkpoint")

    def objective(output: tl.Tensor, wanted: tl.Tensor) -> tl.Tensor:
        return nn.mse_loss(output, wanted) / 2

    trainer = tl.Trainer(model, objective, optim.SGD(0.2), execution="eager")
    print(f"objective before: {trainer.evaluate(z, target)['loss']:.6f}")
    trainer.fit(z, target, steps=run.steps, progress=False)
    print(f"objective after: {trainer.evaluate(z, target)['loss']:.6f}")
    shown = dict(model.named_parameters()) | {"prediction at 2+3i": model(probe)}
    for name, value in shown.items():
        print(f"{name}: {complex(value):.6f}".removesuffix("j") + "i")
    if run.checkpoint:
        tl.save_weights(model, run.checkpoint)
        tl.load_weights(again := _Line(), run.checkpoint)
        require(again(probe).item() == model(probe).item(), "the checkpoint predicts the same")
        print(f"wrote {run.checkpoint}, which gives the identical prediction")

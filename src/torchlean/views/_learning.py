"""Logs, confusion matrices and grid worlds."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from torchlean._errors import InputError
from torchlean._extras import optional
from torchlean.rl._artifacts import GridArtifact
from torchlean.rl._gridworld import MOVES
from torchlean.train._log import TrainLog
from torchlean.views._view import BLUE, GREEN, Picture, Table, View, clipped

_MOST_PANELS, _FEW_POINTS, _MOST_CLASSES = 6, 40, 1000
_WIDE_RANGE = 30


def log(run: TrainLog) -> View:
    run._require_aligned()
    steps, series, rows = np.array(run.steps, float), {}, []
    for name, column in run.series.items():
        values = np.array(column, float)
        measured = np.isfinite(values)
        series[name] = steps[measured], (kept := values[measured])
        ends = [kept[0], kept[-1], kept.min(), kept.max()] if len(kept) else [np.nan] * 4
        rows.append([name, len(kept), *(f"{end:.6g}" for end in ends)])
    # Names that end alike, as loss and val_loss do, share a panel.
    kinds = list(dict.fromkeys(name.rpartition("_")[2] for name in series))[:_MOST_PANELS] or [""]

    def draw(figure: Any) -> None:
        panels = figure.subplots(len(kinds), sharex=True, squeeze=False)[:, 0]
        is_colour = optional("matplotlib.colors").is_color_like
        for kind, axes in zip(kinds, panels, strict=True):
            names = [name for name in series if name.rpartition("_")[2] == kind]
            lines = [
                axes.plot(
                    *series[name],
                    marker="o" if len(series[name][0]) <= _FEW_POINTS else "",
                    markersize=4,
                    linewidth=1.2,
                    color=run.colors[name] if is_colour(run.colors.get(name)) else None,
                )[0]
                for name in names
            ]
            axes.legend(lines, [clipped(name, 40) for name in names])
            axes.grid(alpha=0.3)
            values = np.concatenate([[], *(series[name][1] for name in names)])
            if len(values) and 0 < _WIDE_RANGE * values.min() < values.max():
                axes.set_yscale("log")
        panels[-1].set_xlabel("step")
        panels[-1].xaxis.get_major_locator().set_params(integer=True)

    table = Table(["series", "finite values", "first", "last", "least", "greatest"], rows)
    picture = Picture(draw, (7, 1.2 + 2 * len(kinds)))
    return View(run.title, table, "\n".join(run.notes), picture=picture)


def confusion(predictions: ArrayLike, labels: ArrayLike) -> View:
    """How often each class is taken for each. `predictions` are classes, or rows of scores."""
    guesses, truth = np.asarray(predictions), np.asarray(labels)
    guesses = guesses.argmax(1) if guesses.ndim == 2 else guesses
    if truth.ndim != 1 or guesses.shape != truth.shape or not len(truth):
        raise InputError("confusion needs one prediction for each label")
    if not np.isin([guesses, truth], np.arange(_MOST_CLASSES)).all():
        raise InputError(f"classes must be whole numbers from 0 to {_MOST_CLASSES - 1}")
    pairs = np.array([truth, guesses], int)
    counts = np.zeros((pairs.max() + 1,) * 2, int)
    np.add.at(counts, tuple(pairs), 1)

    def draw(figure: Any) -> None:
        axes = figure.subplots()
        figure.colorbar(axes.imshow(counts, cmap="Blues", vmin=0))
        axes.set(xlabel="prediction", ylabel="label")
        axes.locator_params(integer=True)

    table = Table(["label", *range(len(counts))], [[i, *row] for i, row in enumerate(counts)])
    title = f"Confusion: {counts.trace():,} of {len(truth):,} right"
    return View(title, table, picture=Picture(draw, (4.5, 3.8)))


def grid(artifact: GridArtifact) -> View:
    height, width = artifact.height, artifact.width
    stages = {"before": artifact.before, "after": artifact.after}

    def draw(figure: Any) -> None:
        for axes, (stage, items) in zip(figure.subplots(1, 2), stages.items(), strict=True):
            axes.set(title=stage, xlim=(-0.5, width - 0.5), ylim=(height - 0.5, -0.5), aspect=1)
            axes.locator_params(integer=True)
            axes.hlines(np.arange(height) - 0.5, -0.5, width, "#dddddd", linewidth=1)
            axes.vlines(np.arange(width) - 0.5, -0.5, height, "#dddddd", linewidth=1)
            axes.plot(width - 1, height - 1, "*", color=GREEN, markersize=22)
            if artifact.kind == "policy":
                places = np.divmod(np.arange(width * height - 1), width)
                moves = np.array(MOVES)[items[:-1]].T * 0.6
                arrows = {"angles": "xy", "scale_units": "xy", "scale": 1, "pivot": "middle"}
                axes.quiver(*places[::-1], *moves[::-1], color=BLUE, width=0.012, **arrows)
            else:
                axes.plot(*np.reshape(items, (-1, 2)).T[::-1], "o-", color=BLUE)
                axes.set_title(f"{stage}: {max(len(items) - 1, 0)} moves")

    title = f"Grid world {artifact.kind}"
    return View(title, "\n".join(artifact.notes), picture=Picture(draw))

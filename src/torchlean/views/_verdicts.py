"""Verdicts, counterexamples and certificates."""

import math
from typing import Any

import numpy as np

from torchlean._types import Array, Shape
from torchlean.api._robustness import Adversarial
from torchlean.api._verify import Result
from torchlean.checker._certificate import LEAF, REFUTATION, Certificate
from torchlean.checker._witness import Witness
from torchlean.search._solver import Progress
from torchlean.views._view import BLUE, GREEN, GREY, ORANGE, Picture, Table, View

_LEAST_SIDE, _MOST_BARS = 8, 50


def result(outcome: Result) -> View:
    title, reason = f"{outcome.verdict} ({outcome.semantics})", outcome.reason
    inner = outcome.witness or outcome.certificate
    if inner is None:
        return _undecided(title, outcome)
    view = witness(inner) if isinstance(inner, Witness) else certificate(inner)
    return View(title, reason, *view._parts, picture=view._picture)


def _undecided(title: str, outcome: Result) -> View:
    trail = outcome._trail
    marks = [(0.0, Progress("", 0, 0.0)), *(trail.marks if trail else [])]
    seconds, last = [time for time, _ in marks], marks[-1][1]

    def draw(figure: Any) -> None:
        closed, cases, margin = figure.subplots(1, 3)
        closed.step(seconds, [100 * mark.share for _, mark in marks], color=GREEN, where="post")
        closed.set(title="search tree closed, %", xlabel="seconds", ylim=(-2, 102))
        cases.step(seconds, [mark.cases for _, mark in marks], color=BLUE, where="post")
        cases.set(title="cases", xlabel="seconds")
        cases.locator_params("y", integer=True, min_n_ticks=1)
        margin.set(title="worst bound, which must pass 0")
        if math.isfinite(last.bound + last.rounding):
            bars = {"as it is": last.bound, "without rounding": last.bound + last.rounding}
            margin.bar(list(bars), list(bars.values()), color=[ORANGE, GREY])
            margin.axhline(0, color="black", linewidth=0.8)
        else:
            margin.text(0.5, 0.5, "none was found", ha="center", transform=margin.transAxes)
            margin.set(xticks=[], yticks=[])

    tables = [Table(["search", ""], list(trail.figures().items()))] if trail else []
    return View(title, outcome.reason, *tables, picture=Picture(draw, (9, 2.8)))


def as_image(values: Array, shape: Shape) -> Array | None:
    """(height, width, channels), if the shape is an image's or the size a square one's."""
    sizes = tuple(size for size in shape if size > 1)
    if len(sizes) == 1:
        channels = 1 if math.isqrt(values.size) ** 2 == values.size else 3
        sizes = (channels, *[math.isqrt(values.size // channels)] * 2)
    sizes = (1,) * (len(sizes) == 2) + sizes
    if len(sizes) != 3 or math.prod(sizes) != values.size:
        return None
    image = np.moveaxis(values.reshape(sizes), 0, 2 * (sizes[0] in (1, 3)))
    return image if image.shape[2] in (1, 3) and min(image.shape[:2]) >= _LEAST_SIDE else None


def witness(point: Witness) -> View:
    inputs, shape, start = point.inputs.astype(float), point._shape, "middle of the region"
    if isinstance(point, Adversarial):
        centre, shape, start = point._example.ravel().astype(float), point._example.shape, "example"
        lower, upper = np.minimum(centre, inputs), np.maximum(centre, inputs)
    else:
        lower, upper = (np.array(ends, float) for ends in point._box)
        centre = lower / 2 + upper / 2
    images: list[Any] = [as_image(values, shape) for values in (centre, inputs, inputs - centre)]

    def draw_image(figure: Any) -> None:
        *panels, scores = figure.subplots(1, 4)
        low, high = lower.min(), max(upper.max(), lower.min() + 1e-30)
        change = max(np.abs(inputs - centre).max(), 1e-30)
        titles = start, "counterexample", f"difference, up to {change:.2g}"
        scales = (low, high), (low, high), (-change, change)
        for axes, image, title, (least, most) in zip(panels, images, titles, scales, strict=True):
            axes.imshow(((image - least) / (most - least)).clip(0, 1), cmap="gray", vmin=0, vmax=1)
            axes.set(title=title, xticks=[], yticks=[])
        _draw_outputs(scores, point.outputs)

    def draw_vector(figure: Any) -> None:
        axes, scores = figure.subplots(1, 2)
        places = np.arange(min(len(inputs), _MOST_BARS))
        axes.vlines(places, lower[places], upper[places], GREY, linewidth=6)
        axes.plot(places, inputs[places], "o", color=ORANGE)
        is_change = isinstance(point, Adversarial)
        title = "inputs, and their change" if is_change else "inputs, within the region"
        axes.set(title=title, xlabel="X")
        axes.locator_params("x", integer=True)
        _draw_outputs(scores, point.outputs)

    picture = Picture(draw_vector) if images[0] is None else Picture(draw_image, (9, 2.8))
    rows = [(f"Y_{i}", value) for i, value in enumerate(point.outputs)]
    if isinstance(point, Adversarial) and point.parameters is not None:
        rows = [(f"parameter {i}", value) for i, value in enumerate(point.parameters)] + rows
    rows += [(f"X_{i}", value) for i, value in enumerate(point.inputs)] * (images[0] is None)
    return View("Counterexample", Table(["variable", "value"], rows), picture=picture)


def _draw_outputs(axes: Any, outputs: Array) -> None:
    shown = outputs[:_MOST_BARS]
    axes.bar(
        range(len(shown)), shown, color=[ORANGE if y == outputs.max() else BLUE for y in shown]
    )
    axes.set(title="outputs", xlabel="Y")
    axes.locator_params("x", integer=True, min_n_ticks=1)


def certificate(proof: Certificate) -> View:
    is_leaf, kinds = proof._tables["node.split"] == LEAF, proof._tables["claim.kind"]
    roots = len(is_leaf) - 2 * int((~is_leaf).sum())
    depths = [0] * max(roots, 0)
    for node in np.flatnonzero(~is_leaf):
        depths += [depths[node] + 1] * 2 if node < len(depths) else []
    levels = np.array(depths, int)
    leaves = np.bincount(levels, is_leaf[: len(levels)], minlength=1)
    splits = np.bincount(levels, minlength=1) - leaves

    def draw(figure: Any) -> None:
        axes = figure.subplots()
        axes.bar(range(len(leaves)), leaves, color=GREEN, label="leaves")
        axes.bar(range(len(leaves)), splits, bottom=leaves, color=GREY, label="splits")
        axes.set(xlabel="depth", ylabel="cases")
        axes.locator_params(integer=True, min_n_ticks=1)
        axes.legend()

    refutations = int((kinds == REFUTATION).sum())
    facts = {
        "regions": roots,
        "leaves": proof.leaves,
        "depth": len(leaves) - 1,
        "refutations": refutations,
        "tightened bounds": len(kinds) - refutations,
        "graph digest": proof._graph_digest,
        "property digest": proof._property_digest,
    }
    table = Table(["certificate", proof.semantics], list(facts.items()))
    return View(f"Certificate ({proof.semantics}), not checked here", table, picture=Picture(draw))

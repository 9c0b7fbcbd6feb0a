"""Graphs, their runs and bounds, and tapes."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from torchlean._types import Semantics
from torchlean.api import _bounds
from torchlean.api._bounds import Method
from torchlean.ir._graph import CONSTANT, INPUT, Graph
from torchlean.runtime._call import call_graph
from torchlean.runtime._derivatives import record
from torchlean.runtime._functions import ones
from torchlean.runtime._trees import computed_leaves
from torchlean.views._numbers import brief
from torchlean.views._view import BLUE, GREEN, GREY, ORANGE, Picture, Table, View, clipped

_MOST_NODES, _MOST_OUTPUTS = 60, 40
_METHODS: dict[Method, str] = {"ibp": GREY, "crown": ORANGE, "alpha-crown": BLUE}


def graph(model: Graph) -> View:
    rows = [
        (index, node.op, ", ".join(map(str, node.inputs)), list(node.shape), node.dtype, node.name)
        for index, node in enumerate(model.nodes)
    ]
    shown = [index for index, node in enumerate(model.nodes) if node.op != CONSTANT][:_MOST_NODES]
    line = {index: number for number, index in enumerate(shown)}
    computed = len(model.nodes) - len(model.values)

    def draw(figure: Any) -> None:
        axes = figure.subplots()
        axes.set(xlim=(-1.2, 5), ylim=(len(shown) - 0.5, -0.5))
        axes.set_axis_off()
        for index in shown:
            node, y = model.nodes[index], line[index]
            colour = GREEN if node.op == INPUT else ORANGE if index in model.outputs else BLUE
            axes.plot(0, y, "o", color=colour, markersize=8, zorder=3)
            weights = sum(model.nodes[i].size for i in node.inputs if i in model.values)
            details = f"{list(node.shape)}{f'  {weights:,} weights' * bool(weights)}"
            axes.text(0.2, y, clipped(node.op, 18), va="center", fontweight="bold")
            axes.text(1.5, y, clipped(f"{details}  {node.name}", 50), va="center")
            for start in {line[i] for i in node.inputs if i in line}:
                turn = np.linspace(0, np.pi, 30)
                bulge = (1 - 0.8 ** (y - start - 1)) * np.sin(turn)
                axes.plot(-bulge, start + (y - start) * (1 - np.cos(turn)) / 2, color=GREY)
        if computed > len(shown):
            axes.set_title(f"the first {len(shown)} of {computed:,} nodes that are not constants")

    title = f"Graph: {model.input_size:,} inputs, {model.output_size:,} outputs"
    table = Table(["node", "op", "reads", "shape", "type", "name"], rows)
    return View(title, table, picture=Picture(draw, (7, 0.7 + 0.26 * len(shown))))


def execution(model: Graph, *inputs: Any) -> View:
    """The value of every node in one run."""
    every = tuple(index for index, node in enumerate(model.nodes) if node.op != CONSTANT)
    values = call_graph(replace(model, outputs=every), inputs)
    rows = [
        (index, model.nodes[index].op, list(value.shape), brief(value.numpy()))
        for index, value in zip(every, values, strict=True)
    ]
    return View("Execution", Table(["node", "op", "shape", "value"], rows))


def tape(function: Callable[..., Any], *arguments: Any) -> View:
    """The ops that `function` records, with their values and the gradient of its results' sum."""
    recorded, value = record(function, *arguments)
    outputs = computed_leaves(value)
    tensors = [*recorded.inputs, *(use.result for _, use in recorded.entries)]
    numbers = {id(item): number for number, item in enumerate(tensors)}
    steps = [("argument", "")] * len(recorded.inputs) + [
        (op.name, ", ".join(str(numbers.get(id(item), "constant")) for item in use.operands))
        for op, use in recorded.entries
    ]
    seeds = [ones(item.shape, dtype=item.dtype) for item in outputs]
    gradients = recorded.backward(outputs, seeds, of=tensors)
    rows = [
        (number, *steps[number], list(item.shape), brief(item.numpy()), brief(gradient.numpy()))
        for number, (item, gradient) in enumerate(zip(tensors, gradients, strict=True))
    ]
    return View("Tape", Table(["", "op", "reads", "shape", "value", "gradient"], rows))


def bounds(
    model: Graph, lower: ArrayLike, upper: ArrayLike, *, semantics: Semantics = "auto"
) -> View:
    """Each method's bounds on the outputs, as `torchlean.bounds` gives them."""
    found = {
        method: np.reshape(
            _bounds.bounds(model, lower, upper, method=method, semantics=semantics), (2, -1)
        )
        for method in _METHODS
    }
    shown = min(model.output_size, _MOST_OUTPUTS)
    rows = [
        [f"Y_{i}", *(f"[{ends[0, i]:.6g}, {ends[1, i]:.6g}]" for ends in found.values())]
        for i in range(model.output_size)
    ]

    def draw(figure: Any) -> None:
        # Side by side, since intervals can be thousands of times wider than the others.
        loose, tight = figure.subplots(1, 2, sharey=True)
        for offset, (method, ends) in enumerate(found.items(), -1):
            for axes in (loose, tight) if offset >= 0 else (loose,):
                rows = np.arange(shown) + offset / 4
                axes.hlines(rows, *ends[:, :shown], _METHODS[method], linewidth=4, label=method)
        loose.set_yticks(range(shown), [f"Y_{i}" for i in range(shown)])
        loose.set(ylim=(shown - 0.5, -0.5), title="all methods")
        tight.set_title("without ibp")
        figure.legend(*loose.get_legend_handles_labels(), loc="outside lower center", ncols=3)

    picture = Picture(draw, (7, 1.5 + 0.3 * shown))
    return View(f"Bounds in {semantics}", Table(["output", *found], rows), picture=picture)

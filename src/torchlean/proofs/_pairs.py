"""Claims about two runs: of two models on one input, or of one model on two."""

from dataclasses import replace
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

import torchlean as tl
from torchlean._defaults import TIMEOUT_SECONDS
from torchlean._errors import located
from torchlean._limits import MAX_COMPARED_CLASSES
from torchlean._types import Array, Semantics
from torchlean.api._arguments import Model
from torchlean.ir._property import Clause
from torchlean.ops._builder import Symbol
from torchlean.proofs._probe import Probe, samples
from torchlean.proofs._proof import Box, Proof, at_most, concluded, number, text_of, unsafe
from torchlean.proofs._subject import Asking, Subject, finished
from torchlean.views._view import BLUE, GREEN, ORANGE, Picture

_MOST_DRAWN = 50


def equivalent(
    a: Model,
    b: Model,
    lower: Any,
    upper: Any,
    *,
    atol: float | None = None,
    semantics: Semantics = "auto",
    timeout: float = TIMEOUT_SECONDS,
    workers: int | None = None,
    example: Any = None,
) -> Proof:
    """That in the box no output of `a` is more than `atol` from the same of `b`.

    Without `atol`, that both have the same top class: the first with the highest score. Where the
    models have the same layers, it bounds the differences of their matching neurons too.
    """
    asking, limit = Asking(semantics, timeout, workers), None if atol is None else _limit(atol)
    with located("the first model"):
        one = Subject(a, lower, upper, example)
    with located("the second model"):
        other = Subject(b, lower, upper, example)
    if (one.size, one.outputs) != (other.size, other.outputs):
        raise tl.InputError(
            f"the first model has {one.size} inputs and {one.outputs} outputs, "
            f"but the second has {other.size} and {other.outputs}"
        )
    for name, subject in (("first", one), ("second", other)):
        with located(f"the {name} model"):
            _ = subject.probe  # an op that cannot be bounded is named with its own model
    x = one.fresh_input()
    graph = _twinned(one.on(x), other.on(x))
    what = "have the same top class" if limit is None else f"differ by at most {float(limit):g}"
    words = f"{one.where}, the two models' outputs {what}, {asking.words(graph)}"
    proof, witness = _decided(words, graph, one.box, limit, asking)
    point = None if witness is None else witness.inputs.reshape(one.shape)
    return replace(proof, counterexample=point)


def insensitive(
    model: Model,
    lower: Any,
    upper: Any,
    *,
    features: Any,
    atol: float,
    semantics: Semantics = "auto",
    timeout: float = TIMEOUT_SECONDS,
    workers: int | None = None,
    example: Any = None,
) -> Proof:
    """That within the box, changing only these `features` moves no output by more than `atol`.

    They are numbers of inputs, or a mask. A counterexample is a pair of points.
    """
    asking, subject = Asking(semantics, timeout, workers), Subject(model, lower, upper, example)
    axes, limit = subject.axes("features", features), _limit(atol)
    places = np.arange(subject.size)[None].repeat(2, 0)
    places[1, axes] = subject.size + np.arange(len(axes))
    x = subject.fresh_input(len(axes))
    graph = _twinned(*(subject.on(x[row]) for row in places))
    words = (
        f"{subject.where}, changing only inputs {text_of(axes)} moves no output by more than "
        f"{float(limit):g}, {asking.words(graph)}"
    )
    with subject.named():
        box = [*subject.box, *(subject.box[axis] for axis in axes)]
        proof, witness = _decided(words, graph, box, limit, asking)
    pair = None if witness is None else witness.inputs[places].reshape(2, *subject.shape)
    return replace(proof, counterexample=pair)


def _limit(atol: Any) -> Fraction:
    if (limit := number("atol", atol)) < 0:
        raise tl.InputError(f"atol cannot be negative, but it is {float(limit)}")
    return limit


def _twinned(first: Symbol, second: Symbol) -> tl.Graph:
    return finished(first, second._op("note_twins"))


def _decided(
    words: str, graph: tl.Graph, box: Box, limit: Fraction | None, asking: Asking
) -> tuple[Proof, tl.Witness | None]:
    count = graph.output_size // 2
    prop = unsafe(graph, (box, _other_top(count) if limit is None else _apart(count, limit)))
    result = asking.ask(graph, prop)
    outputs = None if result.witness is None else result.witness.outputs.astype(float)
    proof = concluded(
        words, graph, prop, result, Picture(partial(_draw, graph, box, limit, outputs))
    )
    if outputs is None:
        return proof, None
    first, second = np.split(outputs, 2)
    place = np.abs(first - second).argmax()
    found = f"output {place} is {first[place]:.7g} in one run and {second[place]:.7g} in the other"
    if limit is None:
        found = f"the top classes are {first.argmax()} and {second.argmax()}"
    return replace(proof, reason=f"At the counterexample, {found}."), result.witness


def _apart(count: int, limit: Fraction) -> list[Clause]:
    signed = ({j: sign, count + j: -sign} for j in range(count) for sign in (1, -1))
    return [(at_most(terms, -limit, strict=True),) for terms in signed]


def _other_top(count: int) -> list[Clause]:
    """Class i is the first model's top, and in the second some j comes before it."""
    if not 2 <= count <= MAX_COMPARED_CLASSES:
        raise tl.InputError(
            f"a top class needs from 2 to {MAX_COMPARED_CLASSES} outputs, "
            f"and there are {count}; give atol"
        )

    def beats(winner: int, loser: int) -> Any:
        return at_most({loser: 1, winner: -1}, 0, strict=loser < winner)

    clauses: list[Clause] = []
    for i in range(count):
        is_top = tuple(beats(i, k) for k in range(count) if k != i)
        clauses += [(*is_top, beats(count + j, count + i)) for j in range(count) if j != i]
    return clauses


def _draw(
    graph: tl.Graph, box: Box, limit: Fraction | None, witness: Array | None, figure: Any
) -> None:
    axes, probe = figure.subplots(), Probe(graph)
    low, high = np.array(box, float).T
    first, second = np.split(probe.values(samples(low, high, min(probe.rows, 1000))), 2, axis=1)
    moves = (second - first)[:, :_MOST_DRAWN]
    shown = np.arange(moves.shape[1])
    axes.vlines(shown, moves.min(0), moves.max(0), BLUE, linewidth=6, label="at sample points")
    if limit is not None:
        axes.axhspan(-float(limit), float(limit), color=GREEN, alpha=0.15, label="allowed")
    if witness is not None:
        own = np.diff(np.split(witness, 2), axis=0)[0]
        axes.plot(shown, own[shown], "o", color=ORANGE, label="at the counterexample")
    axes.set(xlabel="output", ylabel="second run − first", xlim=(-0.5, len(shown) - 0.5))
    axes.locator_params("x", integer=True, min_n_ticks=1)
    axes.legend()

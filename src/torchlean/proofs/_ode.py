"""A solution of u' = f(t, u) stays between a subsolution and a supersolution."""

from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

import torchlean as tl
from torchlean._defaults import TIMEOUT_SECONDS
from torchlean.checker._last_digits import excludes
from torchlean.ir._property import Clause
from torchlean.proofs._derivable import obstacle, with_exact_slopes
from torchlean.proofs._formula import PI, Formula
from torchlean.proofs._proof import (
    Box,
    Proof,
    above,
    at_most,
    below,
    box_of,
    box_text,
    concluded,
    decided,
    grid,
    unsafe,
)
from torchlean.proofs._real_graphs import sampler, scalar, traced
from torchlean.views._view import BLUE, ORANGE, Picture

_LOWER, _UPPER, _LOWER_DEFECT, _UPPER_DEFECT = range(4)
_ZERO, _ONE = Fraction(0), Fraction(1)


def corridor(
    rhs: str,
    lower: Callable[..., Any],
    upper: Callable[..., Any],
    span: Any,
    initial: Any,
    *,
    final: Any = None,
    timeout: float = TIMEOUT_SECONDS,
    workers: int | None = None,
) -> Proof:
    """That the solution of u' = `rhs` exists on all of `span`, between two networks of t.

    `rhs` is a formula in `t` and `u`. `initial` is u at the start: a number, or a pair that bounds
    it. With a pair `final`, the networks must end within it, so that another span can follow.
    """
    return corridor_within(_ZERO, rhs, lower, upper, span, initial, final, timeout, workers)


def corridor_within(
    slack: Fraction,
    rhs: str,
    lower: Callable[..., Any],
    upper: Callable[..., Any],
    span: Any,
    initial: Any,
    final: Any,
    timeout: float,
    workers: int | None,
) -> Proof:
    """With `slack` above 0 the conditions are weaker, and the claim does not follow from them."""
    formula, (times, *_) = Formula(rhs, ("t", "u")), box_of("span", span)
    (start, *_) = box_of("initial", initial if np.ndim(initial) else [initial] * 2)
    # The second input moves across the corridor, on all of which f must be defined.
    others = [(_ZERO, _ONE * formula.has_poles), PI]
    flaw = obstacle("the lower network", lower, [times])
    flaw = flaw or obstacle("the upper network", upper, [times])
    lower, upper = with_exact_slopes(lower, 1), with_exact_slopes(upper, 1)

    def conditions(inputs: tl.Tensor) -> tl.Tensor:
        def f(u: tl.Tensor) -> tl.Tensor:
            return formula({"t": inputs[0], "u": u, "pi": inputs[2]})

        (low, rise), (high, climb) = (
            tl.value_and_grad(partial(scalar, model))(inputs[:1]) for model in (lower, upper)
        )
        between = [f(low + inputs[1] * (high - low))] if formula.has_poles else []
        return tl.stack([low, high, rise[0] - f(low), f(high) - climb[0], *between])

    def escapes(limits: tuple[Fraction, Fraction]) -> list[Clause]:
        return [(below(_LOWER, limits[0]),), (above(_UPPER, limits[1]),)]

    graph = traced(conditions, 3)
    crossing = at_most({_LOWER: -1, _UPPER: 1}, -slack, strict=True)
    cases: list[tuple[Box, list[Clause]]] = [
        (
            [times, *others],
            [(crossing,), (above(_LOWER_DEFECT, slack),), (above(_UPPER_DEFECT, slack),)],
        ),
        ([(times[0], times[0]), *others], [(above(_LOWER, start[0]),), (below(_UPPER, start[1]),)]),
    ]
    if final is not None:
        cases.append(([(times[1], times[1]), *others], escapes(box_of("final", final)[0])))
    prop = unsafe(graph, *cases)
    result = decided(graph, prop, flaw, timeout, workers)

    t = grid([times], 401)[:, 0]
    values = sampler(graph)(np.column_stack([t, 0 * t, 0 * t + np.pi]))
    claim = (
        f"the solution of u' = {rhs} from {box_text([start])} exists on {box_text([times])}, "
        "between the two networks"
    )
    picture = Picture(partial(_draw, t, values, start, result.witness))
    width = float((values[:, _UPPER] - values[:, _LOWER]).max())
    proof = concluded(claim, graph, prop, result, picture, sampled_width=width)
    if result.witness is not None:
        reason = _failure(result.witness, times, start, slack)
        return replace(proof, reason=reason, counterexample=result.witness.inputs[:1])
    if not proof and not flaw and excludes(graph, prop):
        reason = "Interval arithmetic shows it, with no margin to spare and so no certificate."
        return replace(proof, established=True, reason=reason)
    return proof


def _failure(witness: tl.Witness, times: Any, start: Any, slack: Fraction) -> str:
    t, (low, high, lower_defect, upper_defect) = witness.inputs[0], witness.outputs[:4]
    failures = {
        "the lower network is above the upper one": low - high > slack,
        "the lower network rises faster than f": lower_defect > slack,
        "the upper network rises more slowly than f": upper_defect > slack,
        "the initial values are outside the corridor": t == float(times[0])
        and not low <= start[0] <= start[1] <= high,
        "the corridor ends outside the next initial values": t == float(times[1]),
    }
    return f"At t = {t}, {next(filter(failures.get, failures), 'a condition fails')}."


def _draw(t: Any, values: Any, start: Any, witness: tl.Witness | None, figure: Any) -> None:
    band, defects = figure.subplots(1, 2)
    band.fill_between(t, values[:, _LOWER], values[:, _UPPER], color=BLUE, alpha=0.4)
    band.plot(t[[0, 0]], np.array(start, float), "o-", color=ORANGE, clip_on=False)
    band.set(xlabel="t", title="the corridor, and the initial values")
    defects.plot(t, values[:, _LOWER_DEFECT], color=BLUE, label="L' - f(t, L)")
    defects.plot(t, values[:, _UPPER_DEFECT], color=ORANGE, label="f(t, U) - U'")
    defects.axhline(0, color="black", linewidth=0.8)
    defects.set(xlabel="t", title="both must be at most 0")
    defects.legend()
    if witness is not None:
        defects.axvline(witness.inputs[0], color="black", linestyle=":")

"""The search, against a mixed-integer solver and onnxruntime."""

from dataclasses import replace

import numpy as np
import pytest
from arithmetic import greatest_least_output
from models import mlp, mlp_model, prop, random_layers, vnnlib
from oracle import meets_assertions, run_onnx

import torchlean as tl
from torchlean._worker import Worker
from torchlean.checker._judge import Judge
from torchlean.formats._vnnlib import parse_vnnlib
from torchlean.ir._property import property_digest
from torchlean.search import _expand, _optimiser, _solver, _strategy
from torchlean.search._engine._driver import engine_for


def decide(layers, outputs, margin, **options):
    """Verify on both sides of the true optimum. Returns the certificate."""
    size = len(layers[0][0])
    box = np.full(size, -1.0), np.full(size, 1.0)
    top = greatest_least_output(layers, *box, outputs)
    network = mlp(layers)
    true, false = (
        vnnlib(*box, len(layers[-1][1]), *(f"(>= Y_{i} {top + shift:.12f})" for i in outputs))
        for shift in (margin, -margin)
    )
    options = {"timeout": 60, "workers": 1} | options
    refuted = tl.verify(network, parse_vnnlib(false), **options)
    assert refuted.verdict == "sat"
    point = refuted.witness.inputs
    assert meets_assertions(false, point, run_onnx(mlp_model(layers), point))
    proved = tl.verify(network, parse_vnnlib(true), **options)
    assert proved.verdict == "unsat"
    assert tl.check(network, parse_vnnlib(true), proved.certificate)
    return proved.certificate


@pytest.fixture(params=["plain", "engine"])
def optimiser(request, monkeypatch):
    due = {"plain": lambda *_: None, "engine": engine_at_once}[request.param]
    monkeypatch.setattr(_optimiser, "engine_if_due", due)


def engine_at_once(program, budget, passes):
    return engine_for(program) if program.dtype == np.float32 else None


@pytest.fixture(params=["inputs", "neurons", "neurons of a wide network"])
def strategy(request, monkeypatch, optimiser):
    only = _strategy._on_inputs if request.param == "inputs" else _strategy._on_neurons
    monkeypatch.setattr(_solver, "strategies", lambda goal, budget: [only(goal, budget)])
    if "wide" in request.param:
        monkeypatch.setattr(_strategy, "_RETIGHTENING_ELEMENTS", 0)
    return request.param


@pytest.mark.parametrize("outputs", [[0], [0, 1]], ids=["one constraint", "conjunction"])
@pytest.mark.parametrize("seed", range(2))
def test_each_strategy_is_complete_without_the_attack(strategy, seed, outputs):
    semantics = ["float32", "real"][seed % 2]
    certificate = decide(
        random_layers(seed, (3, 7, 7, 2)), outputs, 1e-3, attack=False, semantics=semantics
    )
    splits = certificate._tables["node.split"]
    assert ((splits[splits >= 0] < 3) == (strategy == "inputs")).all()


@pytest.mark.parametrize("widths", [(2, 10, 10, 2), (40, 8, 8, 2), (120, 8, 8, 2)])
def test_the_default_choice_of_strategy(widths):
    assert decide(random_layers(7, widths), [0, 1], 1e-3).leaves > 1


def test_the_linear_program_closes_what_the_optimiser_cannot(monkeypatch):
    solved = []
    objectives, solve_leaf = _expand._Round._objectives, _expand.solve_leaf
    monkeypatch.setattr(_expand._Round, "_objectives", lambda r: objectives(r).but(iterations=1))
    monkeypatch.setattr(
        _expand, "solve_leaf", lambda *given: solved.append(1) or solve_leaf(*given)
    )
    decide(random_layers(1, (110, 4, 3, 2)), [0, 1], 1e-3, attack=False)
    assert solved


def test_a_margin_too_fine_for_float32_is_proved_in_float64(strategy):
    spike = mlp([([[4, 4, 4]], [-1, -2, -3]), ([[1], [-2], [1]], [0])])
    claim = prop([0], [0.875], 1, "(>= Y_0 1.000000001)")
    assert tl.verify(spike, claim, semantics="real", workers=1).verdict == "unsat"


def test_a_leaf_that_the_checker_refuses_goes_back_to_the_search(strategy, monkeypatch):
    outcomes = []
    submit = Judge.submit_proof
    monkeypatch.setattr(
        Judge, "submit_proof", lambda *given: outcomes.append(submit(*given)) or outcomes[-1]
    )
    # A search that is too hopeful by a wide margin.
    monkeypatch.setattr(_solver, "FAST", _solver.FAST._replace(relative=-0.003))
    decide(random_layers(2, (3, 7, 7, 2)), [0], 1e-3, attack=False)
    assert outcomes[-1].accepted
    assert outcomes[-2].refused


def test_a_search_that_always_lies_proves_nothing(monkeypatch):
    for name in ("FAST", "PRECISE"):
        monkeypatch.setattr(_solver, name, getattr(_solver, name)._replace(absolute=-100.0))
    claim = prop([-1, -1], [1, 1], 1, "(>= Y_0 -50)")
    result = tl.verify(mlp(random_layers(0, (2, 4, 1))), claim, attack=False, workers=1)
    assert (result.verdict, result.certificate) == ("unknown", None)


def test_constraints_on_inputs_and_outputs_together():
    absolute = mlp([([[1, -1], [0, 0]], [0, 0]), ([[1], [1]], [0])])
    box = [-1, -1], [1, 1], 1
    holds = prop(*box, "(<= (- Y_0 X_1) -0.6)", "(<= (+ (* 2 X_1) X_0) 1)")
    fails = prop(*box, "(<= (- Y_0 X_1) -0.4)", "(<= (+ (* 2 X_1) X_0) 1)")
    assert [tl.verify(absolute, claim).verdict for claim in (holds, fails)] == ["unsat", "sat"]


def test_a_hard_region_does_not_hide_a_needle_in_another():
    needle = mlp([([[1e4, 1e4, 1e4]], [-7000, -7001, -7002]), ([[1], [-2], [1]], [0])])
    boxes = "(or (and (<= X_0 0.5) (>= Y_0 1e-60)) (and (>= X_0 0.5) (>= Y_0 0.9)))"
    result = tl.verify(needle, prop([0], [1], 1, boxes))
    assert result.verdict == "sat"
    assert 0.7 < result.witness.inputs[0] < 0.7002


def test_workers_share_the_search_and_the_check(monkeypatch, busy_workers):
    sent, submit = set(), Worker.submit

    def spy(worker, function, *arguments):
        sent.add(getattr(function, "func", function).__name__)
        return submit(worker, function, *arguments)

    monkeypatch.setattr(Worker, "submit", spy)
    decide(random_layers(0, (5, 14, 14, 1)), [0], 1e-3, workers=3, attack=False)
    assert {"expand", "_visit"} <= sent


@pytest.mark.parametrize("unsafe_box", [None, 0, 77, 149])
def test_many_boxes_are_bounded_together_and_each_keeps_its_own_clause(unsafe_box):
    """On [k, k + 1] the output reaches (k + 1)², which the clauses of later boxes would allow."""
    graph = tl.trace(lambda x: x.relu() * x + (x - 70.5).relu() * 0, np.ones(1, "f4"))
    limits = {k: (k + 1) ** 2 + (-0.5 if k == unsafe_box else 0.1) for k in range(150)}
    boxes = (f"(and (>= X_0 {k}) (<= X_0 {k + 1}) (>= Y_0 {y}))" for k, y in limits.items())
    declarations = "(declare-const X_0 Real)(declare-const Y_0 Real)"
    unsafe = parse_vnnlib(f"{declarations}(assert (or {' '.join(boxes)}))")
    result = tl.verify(graph, unsafe, attack=unsafe_box != 77, timeout=60)
    if unsafe_box is None:
        assert result.certificate.leaves >= 150
        assert tl.check(graph, unsafe, result.certificate)
    else:
        assert unsafe_box < result.witness.inputs[0] <= unsafe_box + 1


def test_a_proof_for_one_box_is_no_proof_for_its_neighbour():
    graph = tl.trace(lambda x: x * 2, np.ones(1, "f4"))

    def boxes(second_limit):
        options = f"(and (<= 0 X_0 1) (>= Y_0 3)) (and (<= 1 X_0 2) (>= Y_0 {second_limit}))"
        return parse_vnnlib(
            f"(declare-const X_0 Real)(declare-const Y_0 Real)(assert (or {options}))"
        )

    honest, false = tl.verify(graph, boxes(5)).certificate, boxes(3.5)
    forged = replace(honest, _property_digest=property_digest(false))
    assert "does not exclude" in tl.check(graph, false, forged).reason
    # The first box does refute the second clause.
    moved = {"claim.node": np.array([0, 0]), "claim.target": np.array([0, 1])}
    outcome = tl.check(graph, false, replace(forged, _tables={**forged._tables, **moved}))
    assert "no such clause" in outcome.reason

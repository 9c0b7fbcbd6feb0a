"""Bounds without branching, on a suite of properties."""

from dataclasses import replace
from pathlib import Path

import numpy as np

import torchlean as tl
from torchlean.api._arguments import make_budget, problem
from torchlean.checker._goal import Goal
from torchlean.checker._outputs import output_bounds
from torchlean.formats._model import suffix_of
from torchlean.ir._property import Region
from torchlean.proofs._proof import at_most, unsafe
from torchlean.relaxation._lowering import lower
from torchlean.relaxation._program import Program
from torchlean.search._compiled import lower_for_search
from torchlean.search._output_hints import output_hints
from torchlean.tools._documents import opened
from torchlean.tools._networks import read_network
from torchlean.tools._report import Options, conclude, enclosed


def _instances(path: Path, model: tl.Graph, limit: int) -> list[tl.Property]:
    if path.is_dir() or suffix_of(path) == ".vnnlib":
        files = (
            sorted(p for p in path.glob("*") if suffix_of(p) == ".vnnlib")
            if path.is_dir()
            else [path]
        )
        if not files:
            raise tl.InputError(f"{path}: it holds no .vnnlib file")
        return [problem(model, file)[1] for file in files[:limit]]
    with opened(path) as fields:
        fields.require_format("vnnlib_suite_v0_1")
        found = []
        for item in fields.children("instances")[:limit]:
            clauses = []
            for term in item.children("spec"):
                rows = term.matrix("mat", model.output_size)
                pairs = zip(rows, term.numbers("rhs", len(rows)), strict=True)
                clauses.append(tuple(at_most(dict(enumerate(row)), bound) for row, bound in pairs))
            found.append(unsafe(model, (item.box(model.input_size, prefix="input_"), clauses)))
        return found


def _rows_of(goal: Goal) -> Program:
    """Its output is each constraint's left side less its bound."""
    return replace(goal.program, output=goal.last)


def _is_refuted(model: tl.Graph, region: Region, mode: str) -> bool:
    if region.crossed_input() is not None:
        return True
    if mode in ("ibp", "crown"):
        found = enclosed(
            model,
            list(zip(region.lower, region.upper, strict=True)),
            "ibp" if mode == "ibp" else "crown",
        )
        ends = {"X": (region.lower, region.upper), "Y": (found[0].tolist(), found[1].tolist())}
        return bool(np.isfinite(found).all()) and region.excluded(ends)
    goal, budget = Goal(lower(model, "real"), region), make_budget()
    optimised = mode == "crownobj-alpha"
    rough = _rows_of(Goal(lower_for_search(model, "real"), region)) if optimised else None
    with budget.running():
        hints = {} if rough is None else output_hints(rough, region, budget)
        rows = output_bounds(_rows_of(goal), region, True, hints, budget)
    return bool(np.append(rows.lower[0] > 0, False)[goal.members].any(1).all())


def vnncomp_mnistfc(options: Options) -> None:
    suite = options.suite or options.weights.with_name("suite.json")
    for kind, path in {"weights": options.weights, "suite": suite}.items():
        if not path.exists():
            raise tl.InputError(f"missing {kind} JSON: {path}")
    model = read_network(options.weights, "relu")
    instances = _instances(suite, model, options.max)
    print(f"[mnist_fc] instances={len(instances)} mode={options.mode}")
    refuted = sum(
        all(_is_refuted(model, r, options.mode) for r in prop._regions) for prop in instances
    )
    counts = f"numerically_refuted={refuted} unknown={len(instances) - refuted}"
    print(f"[mnist_fc] {counts} (refuted means safe)")
    conclude(
        "each refuted instance, in real arithmetic",
        "anything about the others, or about float32; `torchlean verify MODEL PROPERTY` branches",
    )

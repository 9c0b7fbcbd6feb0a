"""Binary32 in hardware, in software and in intervals."""

from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np
from flint import arb, ctx

import torchlean as tl
from torchlean import floats, nn
from torchlean.examples._run import Run, numbers, require


def floats_arb_ieee_compare(run: Run) -> None:
    functions: dict[str, Callable[..., Any]] = {
        "tanh": lambda x, _: x.tanh(),
        "exp": lambda x, _: x.exp(),
        "log": lambda x, _: x.log(),
        "sqrt": lambda x, _: x.sqrt(),
        "x^2+0.1x-0.5": lambda x, tenth: x * x + x * tenth - 0.5,
    }
    ends = 0.5, 2.0
    for name, function in functions.items():
        # Each function rises on this interval, so its ends give its range.
        with ctx.workprec(128):
            low, high = (function(arb(end), arb(1) / 10) for end in ends)
        software: Any = function(floats.Interval(*ends), floats.Interval(Fraction(1, 10)))
        native = function(tl.tensor(ends), 0.1).tolist()
        lower, upper = float(software.lower), float(software.upper)
        print(f"{name} on {list(ends)}")
        print(f"  arb       from {low.str(15)} to {high.str(15)}")
        print(f"  software  [{lower:.9g}, {upper:.9g}]")
        print(f"  native    [{native[0]:.9g}, {native[1]:.9g}]")
        require(lower <= low and high <= upper, f"the interval of {name} holds Arb's")


def float32_semantics(run: Run) -> None:
    model = nn.Sequential(nn.Linear(2, 3), nn.Tanh(), nn.Linear(3, 1)).initialize(run.seed)
    found = []
    for name, profile in (("native", "checked_cpu"), ("software", "ieee_cpu")):
        with tl.backends.use(profile):
            output, gradients = tl.value_and_grad(lambda m: m(tl.tensor([0.5, 0.8])).sum())(model)
        found.append(np.concatenate([np.ravel(value) for value in (output, *gradients.values())]))
        print(f"{name}: output={output:.6f} gradients={numbers(found[-1][1:])}")
    print(f"largest difference = {np.abs(found[0] - found[1]).max():.6e}")


def numerical_certificate(run: Run) -> None:
    print("TorchLean numerical runtime certificate")
    point = np.array([[0.25, -0.75]], np.float32)
    base = tl.trace(lambda x: (x + 1.5) * x, point)
    network = tl.trace(nn.MLP(2, 3, 1).initialize(run.seed), point)
    of_base, of_network = (
        tl.numerical_certificate(graph, point - 0.1, point + 0.1) for graph in (base, network)
    )
    addition = next(index for index, node in enumerate(base.nodes) if node.op == "add")
    lower, _ = of_base.ranges[addition]
    tampered = replace(of_base, ranges={**of_base.ranges, addition: (lower, lower)})
    checks = {
        "base certificate": of_base.check(base),
        "base IEEE replay": of_base.replay(base, point),
        "tampered range rejected": not tampered.check(base),
        "two-layer MLP certificate": of_network.check(network),
        "two-layer MLP IEEE replay": of_network.replay(network, point),
    }
    for name, passed in checks.items():
        print(f"  {'ok' if passed else 'FAIL'}  {name}")
    require(all(checks.values()), "every row above is ok")
    print("All numerical certificate checks passed.")

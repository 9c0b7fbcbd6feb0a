"""Oracles for what a network computes. But for `run_real`, they share no code with the package."""

from fractions import Fraction

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp

import torchlean as tl
from torchlean.ops._execute import is_rational, run_exact, run_nodes

ORDERS = (
    "forward",
    "backward",
    "pairwise",
    "by_sign",
    "largest_first",
    "random",
    "upward",
    "downward",
)


def exact(values):
    return [Fraction(float(value)) for value in np.ravel(values)]


def rounded(value):
    """To the nearest float32, ties to even, by comparing neighbours exactly."""
    if abs(value) >= 2**128 - 2**103:
        raise OverflowError
    with np.errstate(all="ignore"):
        guess = np.float32(float(value))
        near = [np.nextafter(guess, np.float32(end)) for end in (-np.inf, guess, np.inf)]
    choices = ((Fraction(float(c)), int(c.view(np.uint32)) % 2) for c in near if np.isfinite(c))
    return min(choices, key=lambda choice: (abs(choice[0] - value), choice[1]))[0]


def float32_sum(terms, order, fused, random):
    """Add exact terms in float32. With `fused`, a term is not rounded before it is added."""
    terms = list(terms) if fused else [rounded(term) for term in terms]
    if order in ("pairwise", "random"):
        while len(terms) > 1:
            if order == "random":
                random.shuffle(terms)
            terms.append(rounded(rounded(terms.pop(0)) + terms.pop(0)))
        return rounded(terms[0])
    if order == "backward":
        terms.reverse()
    elif order in ("by_sign", "largest_first"):
        terms.sort(key=abs if order == "largest_first" else None, reverse=True)
    total = Fraction(0)
    while terms:
        if order in ("upward", "downward"):
            # An adversary, who always adds the term that rounds furthest its way.
            terms.sort(key=lambda t: rounded(total + t) - total - t, reverse=order == "upward")
        total = rounded(total + terms.pop(0))
    return total


def run_layers(layers, inputs, add=sum):
    """Each layer's values before its ReLU, with `add` summing the exact terms."""
    values, trace = list(inputs), []
    for weight, bias in layers:
        columns = zip(map(exact, np.transpose(weight)), exact(bias), strict=True)
        trace.append([add([*map(Fraction.__mul__, column, values), b]) for column, b in columns])
        values = [max(value, Fraction(0)) for value in trace[-1]]
    return trace


def every_run(layers, inputs, semantics, random):
    """The exact trace, and in float32 semantics one for each order; None where it overflows."""
    yield run_layers(layers, inputs)
    for order in ORDERS if semantics == "float32" else ():
        for fused in (False, True):
            try:
                yield run_layers(
                    layers, inputs, lambda t, o=order, f=fused: float32_sum(t, o, f, random)
                )
            except OverflowError:
                yield None


def greatest_least_output(layers, lower, upper, outputs):
    """max over the box of min over these outputs, by a mixed-integer program, to about 1e-6."""
    count = len(lower) + 2 * sum(len(bias) for _, bias in layers[:-1]) + 1
    unit = np.eye(count)
    low, high, integral = [*lower], [*upper], [0] * len(lower)
    values, reach, constraints = unit[: len(lower)], np.maximum(np.abs(lower), np.abs(upper)), []
    for weight, bias in layers[:-1]:
        sums, reach = weight.T @ values, np.abs(weight).T @ reach + np.abs(bias)
        values, on = np.split(unit[len(low) : len(low) + 2 * len(bias)], 2)
        low, high = low + [0] * 2 * len(bias), [*high, *reach, *[1] * len(bias)]
        integral += [0] * len(bias) + [1] * len(bias)
        constraints += [
            LinearConstraint(values - sums, lb=bias),
            LinearConstraint(values - sums + reach[:, None] * on, ub=bias + reach),
            LinearConstraint(values - reach[:, None] * on, ub=0),
        ]
    weight, bias = layers[-1]
    constraints.append(LinearConstraint(unit[-1] - (weight.T @ values)[outputs], ub=bias[outputs]))
    bounds = Bounds([*low, -np.inf], [*high, np.inf])
    found = milp(
        -unit[-1],
        constraints=constraints,
        integrality=[*integral, 0],
        bounds=bounds,
        options={"mip_rel_gap": 0},
    )
    return -found.fun


def run_real(graph, point):
    """In fractions, or where that cannot be, to 113 bits. This one runs the package's ops."""
    if is_rational(graph):
        return run_exact(graph, point)

    def wide(values):
        return tl.tensor(values, tl.floats.binary128).numpy()

    sizes = np.cumsum([graph.nodes[index].size for index in graph.inputs])[:-1]
    parts = zip(np.split(point, sizes), graph.inputs, strict=True)
    outputs = run_nodes(graph, [wide(p.reshape(graph.nodes[i].shape)) for p, i in parts], wide)
    flat = [item for output in outputs for item in output.ravel().tolist()]
    return np.array([Fraction(*item.as_integer_ratio()) for item in flat], object)

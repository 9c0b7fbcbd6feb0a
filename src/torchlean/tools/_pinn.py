"""Physics-informed networks."""

from fractions import Fraction
from typing import Any

import torchlean as tl
from torchlean import proofs
from torchlean.proofs._formula import Formula
from torchlean.proofs._pinn import DERIVATIVES, residual_graph, residual_obstacle
from torchlean.proofs._proof import Box
from torchlean.tools._documents import Fields, opened
from torchlean.tools._networks import dense, layers_of, network_of, read_network, reference_layers
from torchlean.tools._report import (
    Options,
    around,
    conclude,
    enclosed,
    interval,
    parse_box,
    report_proof,
)

_AGREEMENT = Fraction(1, 10**5)
"""By which the format widens a file's intervals. The claim is about the widened ones."""
_DEPTH, _MOST_PIECES = 3, 2**14
_OLD_NAMES = [("W1", "b1"), ("Wm", "bm"), ("W2", "b2")]


def _network(options: Options, axes: int) -> tl.Graph:
    return (
        read_network(options.weights) if options.weights else dense(reference_layers(axes), "tanh")
    )


def term(network: tl.Graph, text: str, axes: int) -> tl.Graph:
    return residual_graph(network, _polynomial(text), axes)


def _polynomial(text: str) -> Formula:
    return Formula(text, DERIVATIVES, functions=False)


def _require_derivatives(network: tl.Graph, text: str, box: Box) -> None:
    if flaw := residual_obstacle(network, _polynomial(text), box):
        raise tl.InputError(flaw)


def _ends(graph: tl.Graph, *arguments: Any) -> tuple[Fraction, Fraction]:
    (lower,), (upper,) = enclosed(graph, *arguments)
    if not -float("inf") < lower <= upper < float("inf"):
        raise tl.InputError("the bounds are not finite")
    return Fraction(lower), Fraction(upper)


def pinn_cli(options: Options) -> None:
    numbers = [n for n in (options.x, options.y, options.eps) if n is not None]
    if options.pde is None or (len(numbers) > 0 if options.domain else len(numbers) < 2):
        raise tl.InputError('it needs "PDE" X [Y] EPS, or "PDE" --domain BOX')
    if options.domain:
        box = parse_box("--domain", options.domain, 1, 2)
        settings = {name: vars(options)[name] for name in ("bound", "factor", "timeout")}
        proof = proofs.residual_bound(_network(options, len(box)), options.pde, box, **settings)
        return report_proof("PINN", proof, options.out)
    *centre, eps = numbers
    if options.out or options.bound is not None:
        raise tl.InputError("--out and --bound need --domain")
    if eps < 0 or options.split_depth * len(centre) >= _MOST_PIECES.bit_length():
        raise tl.InputError(f"eps must be at least 0, and the pieces at most {_MOST_PIECES:,}")
    graph = term(network := _network(options, len(centre)), options.pde, len(centre))
    _require_derivatives(network, options.pde, around(centre, eps))
    method = "ibp" if options.method == "ibp" else "crown"
    found = interval(*_ends(graph, around(centre, eps), method, options.split_depth))
    x, *y = (f"{float(value):.6f}" for value in centre)
    place = f"(x,y)=({x},{y[0]})" if y else f"x={x}"
    settings_text = (
        f"eps={float(eps):.6f}, method={options.method}, splitDepth={options.split_depth}"
    )
    print(f"PDE='{options.pde}' at {place}, {settings_text}: residual ∈ {found}")
    return conclude(
        "this interval, for every real point within eps", "anything elsewhere; see --domain"
    )


def pinn_cert(options: Options) -> None:
    with opened(options.path) as fields:
        model, pinn = fields.child("model"), fields.child("pinn")
        if "weights" in model:
            if set(map(str, model.get("activations", list))) != {"tanh"}:
                raise tl.InputError("a model of the older form must have tanh activations")
            network = dense(layers_of(model.child("weights"), _OLD_NAMES), "tanh")
        else:
            network = network_of(model)
        pde, points, (start, end) = (
            pinn.get("pde", str),
            pinn.numbers("points"),
            pinn.numbers("domain", 2),
        )
        h, eps, rows = pinn.number("h"), pinn.number("eps"), fields.children("u_bounds")
        if not (
            h > 0
            and eps >= 0
            and all(start <= x <= end for x in points)
            and len(rows) == len(points)
        ):
            raise tl.InputError(
                "it needs h > 0, eps >= 0, and a row of u_bounds for each point of the domain"
            )
        differences, residuals = (
            fields.child(name).box(len(points))
            for name in ("residual_bounds", "residual_bounds_deriv")
        )
        graphs = [term(network, text, 1) for text in ("u", pde, "ux", "uxx")]
        for x, row, difference, residual in zip(points, rows, differences, residuals, strict=True):
            _require_derivatives(network, pde, around([x], eps))
            _check_point(graphs, pde, x, h, eps, row, difference, residual)
    print("PINN artifact replay matched the recomputed residual bounds.")
    conclude(
        "each interval, widened by 1e-5, holds the true values within eps of its point",
        "that the residual is small, or anything between the points; see pinn-cli --domain",
    )


def _check_point(
    graphs: list[tl.Graph],
    pde: str,
    x: Fraction,
    h: Fraction,
    eps: Fraction,
    row: Fields,
    *claims: Any,
) -> None:
    def require(name: str, ours: Any, theirs: Any) -> None:
        if not theirs[0] - _AGREEMENT <= ours[0] <= ours[1] <= theirs[1] + _AGREEMENT:
            found = f"{interval(*theirs)} does not hold the recomputed {interval(*ours)}"
            raise tl.InputError(f"at x={float(x)}, {name} {found}")

    require("x", (x, x), (row.number("x"),) * 2)
    values = []
    for name, centre in {"u_minus": x - h, "u": x, "u_plus": x + h}.items():
        values.append(_ends(graphs[0], around([centre], eps)))
        require(name, values[-1], [row.child(name).number(end) for end in ("lo", "hi")])
    before, here, after = values
    difference = [(before[side] - 2 * here[1 - side] + after[side]) / h**2 for side in (0, 1)]
    require("residual_bounds", difference, claims[0])
    residual, first, second = (_ends(g, around([x], eps), "crown", _DEPTH) for g in graphs[1:])
    print(f"Residual R(x) from PDE {pde!r}: {interval(*residual)}")
    print(f"  at x={float(x)}: u' in {interval(*first)}, u'' in {interval(*second)}")
    require("residual_bounds_deriv", residual, claims[1])


def pinn_dataset_check(options: Options) -> None:
    graph, missed = term(_network(options, 2), "u", 2), 0
    with opened(options.dataset or options.path) as fields:
        for section in ("initial", "boundary", "data"):
            bad, largest, points = 0, Fraction(0), fields.children(section, 0)[: options.max]
            for point in points:
                centre = point.number("x"), point.number("y" if "y" in point else "t")
                (lower, upper), u = _ends(graph, around(centre, options.eps)), point.number("u")
                bad += not lower - options.tol <= u <= upper + options.tol
                largest = max(largest, abs(u - (lower + upper) / 2))
            counts = f"ok={len(points) - bad} bad={bad}"
            print(f"[PINN dataset] {section}: {counts} max|err|≈{float(largest):.6f}")
            missed += bad
    if missed and options.strict:
        raise tl.InputError(f"{missed} values lie outside the network's bounds")
    conclude(
        "the network misses each bad value by more than tol, everywhere within eps",
        "the PDE; nor, with eps > 0, that the network takes an ok value",
    )

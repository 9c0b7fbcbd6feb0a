"""Lyapunov functions: bounds and proofs for your own, and training for Van der Pol's oscillator."""

from typing import Any

import numpy as np

import torchlean as tl
from torchlean import nn, proofs
from torchlean._files import make_folder
from torchlean.formats._json import require_stamp, stamp, write_json
from torchlean.proofs._controller_training import Course
from torchlean.proofs._derivable import obstacle
from torchlean.proofs._lyapunov import lyapunov_graph
from torchlean.proofs._proof import box_of
from torchlean.tools._documents import Fields, opened
from torchlean.tools._networks import read_network
from torchlean.tools._report import Options, conclude, enclosed, interval, parse_box, report_proof

_FEATURES, _SQUARE = 4, [(-2, 2), (-2, 2)]
_BLOCK = 2000
"""The updates that one of TorchLean's first-stage steps stands for."""
_FLOWS: dict[str, tuple[str, Any]] = {
    "van_der_pol": ("-x1 + (1 - x1^2) x2 + u", lambda a, b: (1 - a * a) * b - a),
    "double_integrator": ("u", lambda a, b: 0 * b),
    "linear": ("-x1 - x2 + u", lambda a, b: -a - b),
    "pendulum": ("-sin x1 - x2/2 + u", lambda a, b: -a.sin() - b / 2),
}


def _describe(name: str) -> None:
    print(f"[dynamics] x1' = x2, x2' = {_FLOWS[name][0]}")


def _dynamics(name: str) -> Any:
    _, acceleration = _FLOWS[name]

    def flow(x: tl.Tensor, u: tl.Tensor) -> tl.Tensor:
        if u.shape[-1] != 1:
            raise tl.InputError("the controller must have one output")
        return tl.stack([x[..., 1], acceleration(x[..., 0], x[..., 1]) + u[..., 0]], -1)

    return flow


def twostage_pythononly_certgen(options: Options) -> None:
    options.require("model", "region", "dynamics")
    v, box = read_network(options.model), parse_box("--region", options.region, 2)
    controller = options.controller and read_network(options.controller)
    _describe(options.dynamics)
    flow = _dynamics(options.dynamics)
    if options.prove or options.level is not None:
        stated = {name: vars(options)[name] for name in ("radius", "rate", "level", "timeout")}
        return report_proof(
            "Lyapunov", proofs.stability(flow, controller, v, box, **stated), options.out
        )
    graph = lyapunov_graph(flow, controller, v, 2)
    if flaw := obstacle("V", v, box):
        raise tl.InputError(flaw)
    lower, upper = enclosed(graph, box, "ibp" if options.no_crown else "crown")
    for index, name in enumerate(("V", "Vdot")):
        print(f"[bounds] {name} in {interval(lower[index], upper[index])}")
    if options.out:
        ends = {"V": [lower[0], upper[0]], "Vdot": [lower[1], upper[1]]}
        problem = {"dynamics": options.dynamics, "region": options.region}
        write_json(options.out, stamp("lyapunov-bounds") | problem | ends)
    return conclude("these bounds, for every real state in the region", "stability; add --prove")


class _Candidate(nn.Module):
    """V(x) = |W·(h(x) − h(0))|² + |x|²/64, with one tanh layer h. It is 0 at 0 alone."""

    def __init__(self, width: int) -> None:
        self.hidden, self.features = nn.Linear(2, width), nn.Linear(width, _FEATURES, bias=False)

    def forward(self, input: tl.Tensor) -> Any:
        features = self.features(self.hidden(input).tanh() - self.hidden.bias.tanh())
        return (features * features).sum(-1, True) + (input * input).sum(-1, True) / 64


def _networks(width: int, seed: int) -> tuple[nn.Sequential, _Candidate]:
    """The controller is tanh(W·x), so |u| < 1."""
    controller = nn.Sequential(nn.Linear(2, 1, bias=False), nn.Tanh())
    return controller.initialize(seed), _Candidate(width).initialize(seed)


def _train(options: Options, controller: nn.Module, v: nn.Module, blocks: int) -> None:
    if options.out:
        make_folder(options.out)
    _describe("van_der_pol")
    proof = proofs.train_controller(
        _dynamics("van_der_pol"),
        controller,
        v,
        _SQUARE,
        first_steps=options.steps or blocks * _BLOCK,
        rounds=options.rounds,
        ascent_steps=20 if options.long else 10 if options.paper else 1,
        seed=options.seed,
        timeout=options.timeout,
        report=lambda line: print(line, flush=True),
    )
    for name, model in {"controller": controller, "v": v}.items() if options.out else ():
        tl.save(tl.trace(model, tl.zeros(1, 2)), options.out / f"{name}.onnx")
    report_proof("Lyapunov", proof, options.out)


def twostage_torchlean_cegis_van(options: Options) -> None:
    blocks = 20 if options.long else 10 if options.paper else 2 if options.two else 1
    _train(options, *_networks(options.width, options.seed), blocks)


def twostage_hybrid_van_stage2(options: Options) -> None:
    if options.stage1 or not options.weights.exists():
        _write_first_stage(options)
    with opened(options.weights) as fields:
        if "version" in fields:  # TorchLean's have none, and a format of their own
            require_stamp(fields.entries, "first-stage")
        width = fields.integer("width", 1, 10_000)
        shapes = {"wC": (1, 2), "w1": (width, 2), "b1": (width,), "w2": (1, width)}
        arrays = {name: _from_bits(fields, name, shape) for name, shape in shapes.items()}
    controller, v = _networks(width, options.seed)
    controller.load_state_dict({"0.weight": arrays["wC"]})
    features = tl.cat([tl.tensor(arrays["w2"]), v.features.weight[1:]])
    v.load_state_dict(
        {"hidden.weight": arrays["w1"], "hidden.bias": arrays["b1"], "features.weight": features}
    )
    print(f"[stage1] loaded {options.weights}; bC and b2 give way to u(0) = 0 and V(0) = 0")
    _train(options, controller, v, options.candidates)


def _from_bits(fields: Fields, name: str, shape: tuple[int, ...]) -> Any:
    values = np.array(fields.integers(name, 2**32, int(np.prod(shape))), np.uint32).view(np.float32)
    if not np.isfinite(values).all():
        raise tl.InputError(f"'{name}' holds NaN or infinite values")
    return values.reshape(shape)


def _write_first_stage(options: Options) -> None:
    """A few steps on random states."""
    controller, v = _networks(options.width, options.seed)
    course = Course(_dynamics("van_der_pol"), controller, v, box_of("", _SQUARE), 0.1, options.seed)
    print(f"[stage1] step {options.stage1_steps}: loss={course.train(options.stage1_steps):.6f}")
    zero = tl.zeros(1)
    parts = {"wC": controller[0].weight, "bC": zero, "w1": v.hidden.weight, "b1": v.hidden.bias}
    parts |= {"w2": v.features.weight[0], "b2": zero}
    bits = {name: part.numpy().view(np.uint32).ravel().tolist() for name, part in parts.items()}
    write_json(options.weights, stamp("first-stage") | {"width": options.width} | bits)

"""Random models of each front end, against the program that it imitates.

`python tests/trials.py FRONT_END DRAWS` prints the figures that docs/guarantees.md gives.
"""

import re
import sys
import warnings
from collections import Counter
from functools import partial

import numpy as np
import onnx_draws
import onnx_further_draws
import onnxruntime
import shipped_draws
import torch
import torch_draws
from draws import Draw
from torch.utils._python_dispatch import TorchDispatchMode

import torchlean as tl
from torchlean.formats._onnx import parse_onnx
from torchlean.ops._execute import run_nodes

POINTS = 4


class Tally:
    def __init__(self):
        self.counts, self.widths = Counter(), []


def held(graph, foreign, d, tally, semantics="auto", values=None):
    """At random points, each of `foreign`'s runs lies within the bounds, with no tolerance."""
    nodes = [graph.nodes[index] for index in graph.inputs]
    linear = "crown" if sum(node.size for node in graph.nodes) < 2000 else "ibp"  # it is quadratic
    for _ in range(POINTS):
        with np.errstate(over="ignore"):
            inputs = [(values or d.values)(*node.shape).astype(node.dtype) for node in nodes]
        if not np.isfinite(point := joined(inputs)).all():
            continue
        if not (runs := foreign(inputs)):
            continue
        for outputs in runs:
            assert [o.shape for o in outputs] == [graph.nodes[i].shape for i in graph.outputs]
        try:
            found = tl.bounds(
                graph, point, point, method=d.pick("ibp", linear), semantics=semantics
            )
        except tl.InputError:
            tally.counts["points refused"] += 1
            is_known = not any(node.op == "note_uncovered" for node in graph.nodes)
            if (
                is_known
                and semantics == "auto"
                and {n.dtype for n in nodes} == {"float32"}
                and not values
            ):
                ours = joined(run_nodes(graph, inputs))
                scale = np.abs(np.nan_to_num(ours, posinf=0, neginf=0)).max()
                np.testing.assert_allclose(ours, joined(runs[0]), 1e-4, 1e-5 * scale)
            continue
        lower, upper = (end.ravel() for end in found)
        is_finite = np.isfinite(lower) & np.isfinite(upper)
        for result in map(joined, runs):
            outside = is_finite & ~((lower <= result) & (result <= upper))
            assert not outside.any(), (lower[outside][0], result[outside][0], upper[outside][0])
        tally.counts["points with finite bounds" if is_finite.all() else "points unbounded"] += 1
        if is_finite.all() and (size := float(np.abs(result).max())):
            tally.widths.append((upper - lower).max() / size)


def joined(arrays):
    return np.concatenate([np.ravel(array) for array in arrays], dtype=float)


def loaded(load, tally):
    try:
        graph = load()
    except tl.InputError:
        tally.counts["models refused"] += 1
        return None
    tally.counts["models loaded"] += 1
    return graph


def sessions(model):
    """With no rewrites, and with the default ones."""
    for level in ("ORT_DISABLE_ALL", "ORT_ENABLE_ALL"):
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, level)
        options.log_severity_level, options.intra_op_num_threads = 4, 1
        yield onnxruntime.InferenceSession(model, options)


def against_onnxruntime(model, d, tally, dtype="float32", values=None):
    try:
        both = list(sessions(model))
        names = [value.name for value in both[0].get_inputs()]
        for session in both:
            session.run(None, {v.name: np.ones(v.shape, dtype) for v in session.get_inputs()})
    except Exception:  # each of its errors is a class of its own
        tally.counts["models that the peer refuses"] += 1
        return

    def runs(inputs):
        return [session.run(None, dict(zip(names, inputs, strict=True))) for session in both]

    if graph := loaded(lambda: parse_onnx(model), tally):
        held(graph, runs, d, tally, values=values)


def try_onnx(op, seed, tally):
    d = Draw(op, seed)
    against_onnxruntime(ONNX_DRAWS[op](d), d, tally)


def try_retyped(dtype, op, seed, tally):
    d = Draw(op, seed)
    model = shipped_draws.retyped(ONNX_DRAWS[op](d), dtype)
    against_onnxruntime(model, d, tally, dtype, d.weights)


def try_int8(name, seed, tally):
    d = Draw(name, seed)
    model = shipped_draws.int8_network(d)
    for _ in range(3):  # quantising takes longer than bounding
        against_onnxruntime(model, d, tally, values=partial(ordinary, d))


def ordinary(d, *shape):
    return np.float32(d.pick(d.random.normal(size=shape), np.full(shape, d.random.normal() * 2)))


def against_pytorch(name, seed, tally, how=lambda use, *given: use(*given), **options):
    """`how` runs the module. With `dtype`, the module is made of that type."""
    d, dtype = Draw(name, seed), options.pop("dtype", torch.float32)
    use = TORCH_DRAWS[name](d)
    if dtype != torch.float32:
        use = converted(use, dtype)

    def runs(inputs):
        """PyTorch chooses its kernels by the layout in memory, and by whether it differentiates."""
        plain = [torch.tensor(item).to(dtype) for item in inputs]
        last = [x.to(memory_format=torch.channels_last) if x.ndim == 4 else x for x in plain]
        found = []
        for given, wanted in ((plain, False), (plain, True), (last, False)):
            with torch.set_grad_enabled(wanted):
                results = torch.utils._pytree.tree_leaves(how(use, *given))
                found.append([y.detach().double().numpy() for y in results])
        return found

    examples = [torch.ones(shape, dtype=dtype) for shape in use.shapes]
    with warnings.catch_warnings(action="ignore"):
        try:
            runs([np.ones(shape, np.float32) for shape in use.shapes])
        except (RuntimeError, ValueError):
            tally.counts["models that the peer refuses"] += 1
            return
        if graph := loaded(lambda: tl.from_torch(use, *examples), tally):
            is_short = dtype != torch.float32 or options
            for _ in range(3 if is_short else 1):  # exporting takes longer than bounding
                held(graph, runs, d, tally, values=d.weights if is_short else None, **options)


def converted(use, dtype):
    def each(item):
        return item.to(dtype) if torch.is_tensor(item) and item.is_floating_point() else item

    use.fixed = tuple(map(each, use.fixed))
    use.options = {key: each(value) for key, value in use.options.items()}
    return use.to(dtype)


def autocast(dtype, use, *given):
    with torch.autocast("cpu", dtype):
        return use(*given)


FACTORS = {"addmm": (1, 2), "baddbmm": (1, 2)} | dict.fromkeys(["bmm", "convolution", "mm"], (0, 1))


class Tf32(TorchDispatchMode):
    """Rounds or truncates the factors of every matrix product and convolution to 10 bits."""

    def __init__(self, truncates):
        super().__init__()
        self.half = 0 if truncates else 1 << 12

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        short = FACTORS.get(function.overloadpacket.__name__, ())
        given = (
            ((item.view(torch.int32) + self.half) & -(1 << 13)).view(torch.float32)
            if at in short
            else item
            for at, item in enumerate(arguments)
        )
        return function(*given, **(options or {}))


def in_tf32(use, *given):
    found = []
    for truncates in (False, True):
        with Tf32(truncates):
            found.append(use(*given))
    return found[int(given[0].flatten()[0] > 0)]


def either(one, other):
    return lambda d: d.pick(one, other)(d)


ONNX_DRAWS = onnx_draws.DRAWS | shipped_draws.REWRITTEN
ONNX_DRAWS |= {
    op: either(ONNX_DRAWS[op], draw) if op in ONNX_DRAWS else draw
    for op, draw in onnx_further_draws.DRAWS.items()
}
TORCH_DRAWS = torch_draws.DRAWS | torch_draws.FUSED
try_torch = against_pytorch
_PRODUCTS = [
    name
    for name in TORCH_DRAWS
    if re.search("mm|conv|^linear|matmul|attention|encoder|input", name)
]
FRONT_ENDS = {
    "onnx": (try_onnx, ONNX_DRAWS),
    "rewrites": (try_onnx, shipped_draws.REWRITTEN),
    "onnx-float16": (partial(try_retyped, "float16"), ONNX_DRAWS),
    "onnx-float64": (partial(try_retyped, "float64"), ONNX_DRAWS),
    "int8": (try_int8, ["network"]),
    "torch": (try_torch, TORCH_DRAWS),
    "tf32": (partial(against_pytorch, how=in_tf32, semantics="tf32"), _PRODUCTS),
    **{
        f"torch-{name}": (partial(against_pytorch, dtype=getattr(torch, name)), TORCH_DRAWS)
        for name in ("float16", "bfloat16")
    },
    **{
        f"autocast-{name}": (
            partial(against_pytorch, how=partial(autocast, getattr(torch, name)), semantics=name),
            [*_PRODUCTS, "_prelu_kernel", "bilinear"],
        )
        for name in ("float16", "bfloat16")
    },
}


def main(front_end, draws, *only):
    (attempt, names), tally = FRONT_ENDS[front_end], Tally()
    for name in only or names:
        for seed in range(int(draws)):
            try:
                attempt(name, seed, tally)
            except Exception as error:
                tally.counts["FAULTS"] += 1
                print(name, seed, type(error).__name__, " ".join(str(error).split())[:200])
    print(dict(tally.counts))
    for share in (0.5, 0.9, 0.99):
        print(f"width / largest output, quantile {share}: {np.quantile(tally.widths, share):.1e}")


if __name__ == "__main__":
    main(*sys.argv[1:])

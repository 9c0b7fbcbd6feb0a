"""Random models of each front end, against the program that it imitates.

`python tests/trials.py onnx|torch DRAWS` prints the figures that docs/guarantees.md gives.
"""

import sys
import warnings
from collections import Counter

import numpy as np
import onnx_draws
import onnxruntime
import torch
import torch_draws
from draws import Draw

import torchlean as tl
from torchlean.formats._onnx import parse_onnx
from torchlean.ops._execute import run_nodes

POINTS = 4


class Tally:
    def __init__(self):
        self.counts, self.widths = Counter(), []


def held(graph, foreign, d, tally):
    """At random points, each of `foreign`'s runs lies within the bounds, with no tolerance."""
    shapes = [graph.nodes[index].shape for index in graph.inputs]
    linear = "crown" if sum(node.size for node in graph.nodes) < 2000 else "ibp"  # it is quadratic
    for _ in range(POINTS):
        inputs = [d.values(*shape) for shape in shapes]
        point, runs = joined(inputs), foreign(inputs)
        for outputs in runs:
            assert [o.shape for o in outputs] == [graph.nodes[i].shape for i in graph.outputs]
        try:
            found = tl.bounds(graph, point, point, method=d.pick("ibp", linear))
        except tl.InputError:
            tally.counts["points refused"] += 1
            ours = joined(run_nodes(graph, inputs))
            if not any(node.op == "note_uncovered" for node in graph.nodes):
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
    return np.concatenate([np.ravel(array) for array in arrays])


def loaded(load, tally):
    try:
        graph = load()
    except tl.InputError:
        tally.counts["models refused"] += 1
        return None
    tally.counts["models loaded"] += 1
    return graph


def try_onnx(op, seed, tally):
    d = Draw(op, seed)
    model, options = onnx_draws.DRAWS[op](d), onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    try:
        session = onnxruntime.InferenceSession(model, options)
        names = [value.name for value in session.get_inputs()]
        session.run(None, {v.name: np.ones(v.shape, np.float32) for v in session.get_inputs()})
    except Exception:  # each of its errors is a class of its own
        tally.counts["models that the peer refuses"] += 1
        return
    if graph := loaded(lambda: parse_onnx(model), tally):
        held(graph, lambda x: [session.run(None, dict(zip(names, x, strict=True)))], d, tally)


def try_torch(name, seed, tally):
    d = Draw(name, seed)
    use = (torch_draws.DRAWS | torch_draws.FUSED)[name](d)

    def runs(inputs):
        """PyTorch chooses its kernels by the layout in memory, and by whether it differentiates."""
        plain = [torch.tensor(item) for item in inputs]
        last = [x.to(memory_format=torch.channels_last) if x.ndim == 4 else x for x in plain]
        found = []
        for given, wanted in ((plain, False), (plain, True), (last, False)):
            with torch.set_grad_enabled(wanted):
                found.append(
                    [y.detach().numpy() for y in torch.utils._pytree.tree_leaves(use(*given))]
                )
        return found

    examples = [np.ones(shape, np.float32) for shape in use.shapes]
    with warnings.catch_warnings(action="ignore"):
        try:
            runs(examples)
        except (RuntimeError, ValueError):
            tally.counts["models that the peer refuses"] += 1
            return
        if graph := loaded(lambda: tl.from_torch(use, *examples), tally):
            held(graph, runs, d, tally)


FRONT_ENDS = {
    "onnx": (try_onnx, onnx_draws.DRAWS),
    "torch": (try_torch, torch_draws.DRAWS | torch_draws.FUSED),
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

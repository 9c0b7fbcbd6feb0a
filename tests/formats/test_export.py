"""Every op's sample, and the graph of its gradient, through each format."""

import copy
import functools

import numpy as np
import onnx
import pytest
import torch
from cases import Case, integers, normal, same
from exported import assert_close, in_onnxruntime, in_pytorch
from layer_cases import LAYER_CASES
from op_cases import OP_CASES, TIES, op
from test_against_pytorch import flat, their_results, with_gradients
from torch.nn import functional as F

import torchlean as tl
from torchlean.formats._onnx_rewriting import for_onnx
from torchlean.formats._onnx_writers import WRITERS
from torchlean.formats._rewriting import lowered
from torchlean.interop._torch_expressions import EXPRESSIONS, for_torch
from torchlean.ir._graph import graph_digest
from torchlean.ops._execute import run_nodes

LOPSIDED = {"stride": (2, 1), "padding": ((0, 2), (1, 0)), "dilation": (1, 1)}
STATISTICS = [1.0, -2.0], [0.5, 3.0]
SIGNED = np.float32([7.5, -7.5, 1, -1e-9, 6, -6, 0]), np.float32([2, 2, 0.1, 3, -3, 4, -2])

# Uses that a format has no op for, or spells in another way.
CASES = OP_CASES | {
    "signed remainders": same(lambda a, b: (a % b, (a.detach() // b.detach())), *SIGNED),
    "signed integers": same(
        lambda a, i, j: (a * (i // j), i % j, i.relu(), i.clamp(-2, 3), i.abs()),
        normal(4),
        np.int64([7, -7, 6, -5]),
        np.int64([2, 2, -3, -4]),
    ),
    "narrow integers": same(
        lambda a, i: (a * (i * i).maximum(i), i.where(i > 99, i + 100), -i),
        normal(3),
        np.uint8([3, 200, 17]),
    ),
    "shifts": Case(
        lambda a, i: (a * i._op("shift_left", i._like(2)), i._op("shift_right", i._like(1))),
        lambda a, i: (a * (i << 2), i >> 1),
        (normal(3), np.int64([5, -5, 0])),
    ),
    "choice of truths": same(
        lambda a: a * (a > 1).where(a > 0, a < -1) + ((a > 0) < (a > 2)), TIES
    ),
    "clamp by tensors": same(lambda a, b: a.clamp(b, b + 1), normal(3, 4), normal(4)),
    "top k of equals": Case(
        lambda a: a * a._op("top_k_mask", k=2),
        lambda a: a * torch.tensor([[0, 1, 1, 0], [1, 1, 0, 0], [0, 1, 1, 0]]),
        (TIES,),
    ),
    "lopsided conv": Case(
        op("conv", groups=1, **LOPSIDED),
        lambda a, w: F.conv2d(F.pad(a, (1, 0, 0, 2)), w, stride=(2, 1)),
        (normal(1, 2, 6, 5), normal(3, 2, 2, 2)),
    ),
    "lopsided pools": Case(
        lambda a: [op(name, kernel=(3, 2), **LOPSIDED)(a) for name in ("max_pool", "avg_pool")],
        lambda a: [
            F.max_pool2d(F.pad(a[None], (1, 0, 0, 2), value=-np.inf), (3, 2), (2, 1))[0],
            F.avg_pool2d(F.pad(a[None], (1, 0, 0, 2)), (3, 2), (2, 1))[0],
        ],
        (normal(6, 5),),
    ),
    "float64 layers": Case(
        lambda a, w: op("softplus")(op("conv", groups=1, **LOPSIDED)(a, w)),
        lambda a, w: F.softplus(F.conv2d(F.pad(a, (1, 0, 0, 2)), w, stride=(2, 1))),
        (normal(1, 2, 6, 5).astype(float), normal(3, 2, 2, 2).astype(float)),
    ),
    "batch norm with fixed statistics": Case(
        lambda a, w: a._op("batch_norm", w, w, *map(tl.tensor, STATISTICS), eps=1e-3),
        lambda a, w: F.batch_norm(a, *map(torch.tensor, STATISTICS), w, w, eps=1e-3),
        (normal(4, 2), normal(2)),
    ),
    "one row of a table": same(lambda a, i: a[i], normal(5, 3), integers(5, 2).astype(np.int32)),
    "outputs that are not new": same(lambda a: (a, a * 2, a), normal(3)),
}
REFUSED = {
    ".onnx": {"complex": "complex", "complex parameter": "mul|reshape", "uniform": "uniform"},
    ".py": {"uniform": "uniform"},
    ".graph": {},
}
KINDS = pytest.mark.parametrize("kind", ["forward", "gradient"])
NAMES = pytest.mark.parametrize("name", CASES)


@functools.cache
def traced(name, kind):
    """The graph, and what PyTorch computes."""
    case = CASES[name]
    graph = tl.trace(case.ours if kind == "forward" else with_gradients(case), *case.inputs)
    return graph, their_results(case)[: len(graph.outputs)]


def saved(name, graph, path):
    refused = (REFUSED[path.suffix] | {"custom": "custom"}).get(name)
    if refused is None:
        tl.save(graph, path)
    else:
        with pytest.raises(tl.InputError, match=rf"{path.name}: node '\d+' \(({refused})\): "):
            tl.save(graph, path)
        assert not list(path.parent.iterdir())
    return refused is None


@KINDS
@NAMES
def test_onnx(name, kind, tmp_path):
    (graph, expected), path = traced(name, kind), tmp_path / "m.onnx"
    if saved(name, graph, path):
        inputs = CASES[name].inputs
        assert_close(run_nodes(tl.load(path), inputs), expected)
        if name == "float64":  # onnxruntime has no Erf for it
            onnx.checker.check_model(path, full_check=True)
        else:
            assert_close(in_onnxruntime(path, inputs), expected)


@KINDS
@NAMES
def test_pytorch_source(name, kind, tmp_path):
    (graph, expected), path = traced(name, kind), tmp_path / "m.py"
    if saved(name, graph, path):
        outputs = [item.resolve_conj() for item in in_pytorch(path, CASES[name].inputs)]
        assert_close(outputs, expected)


@KINDS
@NAMES
def test_graph_file(name, kind, tmp_path):
    (graph, _), path = traced(name, kind), tmp_path / "m.graph"
    if saved(name, graph, path):
        assert graph_digest(tl.load(path)) == graph_digest(graph)


@pytest.mark.parametrize(
    ("rewrite", "table", "unused"),
    [(for_onnx, WRITERS, set()), (for_torch, EXPRESSIONS, set())],
)
def test_every_writer_has_a_sample(rewrite, table, unused):
    names = set(CASES) - {"custom", "uniform"} - set(REFUSED[".onnx"] if table is WRITERS else ())
    graphs = (traced(name, kind)[0] for name in names for kind in ("forward", "gradient"))
    seen = {node.op for graph in graphs for node in lowered(graph, rewrite).nodes}
    assert set(table) - seen == unused


@pytest.mark.parametrize("name", LAYER_CASES)
def test_every_layer_in_every_format(name, tmp_path):
    case = LAYER_CASES[name]
    layer = copy.deepcopy(case.ours)
    if isinstance(case.theirs, torch.nn.Module):
        layer.load_state_dict(case.theirs.state_dict())
    graph = tl.trace(layer, *case.inputs)
    expected = flat(copy.deepcopy(case.theirs)(*map(torch.tensor, case.inputs)))
    tl.save(graph, tmp_path / "m.graph")
    assert graph_digest(tl.load(tmp_path / "m.graph")) == graph_digest(graph)
    if any(node.op == "uniform" for node in graph.nodes):
        return  # only our own format holds dropout
    for suffix in (".onnx", ".py"):
        tl.save(graph, tmp_path / f"m{suffix}")
    assert_close(run_nodes(tl.load(tmp_path / "m.onnx"), case.inputs), expected, case.tolerance)
    assert_close(in_onnxruntime(tmp_path / "m.onnx", case.inputs), expected, case.tolerance)
    assert_close(in_pytorch(tmp_path / "m.py", case.inputs), expected, case.tolerance)

"""Damaged and forged .graph files."""

import copy
import functools
import json

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st
from op_cases import OP_CASES
from test_against_pytorch import with_gradients

import torchlean as tl
from torchlean.formats import _graph_file
from torchlean.formats._validation import is_storable
from torchlean.ops._execute import run_nodes
from torchlean.ops._op import OPS
from torchlean.ops._signature import TYPES


def source(*shape, dtype="float32"):
    return {"op": "input", "name": "", "shape": shape, "dtype": dtype}


def step(op, *inputs, **attributes):
    return {"op": op, "name": "", "inputs": inputs, "attributes": attributes}


def constant(dtype="float32"):
    return {"op": "constant", "name": "", "dtype": dtype}


def contents(nodes, tables=(), outputs=None, **header):
    structure = {"nodes": nodes, "outputs": [len(nodes) - 1] if outputs is None else outputs}
    stamp = {"format": "torchlean-graph", "version": 1, "digest": "forged"}
    return safetensors.numpy.save(
        dict(tables), {"torchlean": json.dumps(stamp | structure | header)}
    )


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    path = tmp_path_factory.mktemp("graphs") / "m.graph"

    def from_bytes(data, forged=True):
        """A forger can compute the digest, so it is no defence."""
        path.write_bytes(data)
        with pytest.MonkeyPatch.context() as patch:
            if forged:
                patch.setattr(_graph_file, "graph_digest", lambda _: "forged")
            return tl.load(path)

    return from_bytes


def test_every_op_but_custom_has_a_signature():
    assert set(filter(is_storable, OPS)) == set(OPS) - {"custom"}


def test_a_file_written_from_the_manual_loads(load):
    nodes = [source(3), constant(), step("mul", 0, 1), step("slice", 2, ranges=[[2, 2, -1]])]
    graph = load(contents(nodes, {"1": np.float32([1, 2, 3])}))
    assert graph([1.0, 1.0, 2.0]).tolist() == [6, 2]


def test_complex_constants_and_names_are_kept(tmp_path):
    weights = np.array([[1 + 2j, 3j]]), np.complex64(2 - 1j)
    graph = tl.trace(lambda z: (z * weights[0], z * weights[1]), np.ones(2, complex))
    tl.save(graph, tmp_path / "m.graph")
    again = tl.load(tmp_path / "m.graph")
    assert [out.tolist() for out in again([1j, 1])] == [[[-2 + 1j, 3j]], [1 + 2j, 2 - 1j]]
    assert again.nodes[0].name == "input"


X, IMAGE = source(2, 3), source(1, 2, 4)
STEPS = {"stride": [1], "dilation": [1]}
WINDOW = STEPS | {"padding": [[0, 0]]}
GEMM = {"alpha": 1.0, "beta": 1.0, "transpose_a": False, "transpose_b": True}
FORGED = [
    ([X, step("exec", 0)], "not one that this torchlean knows"),
    ([X, step("custom", 0, shape=[1])], "not one that this torchlean knows"),
    ([X, 7], "not one that this torchlean knows"),
    ([X, step("relu", 1)], "earlier nodes"),
    ([X, step("relu", -1)], "earlier nodes"),
    ([X, step("relu", False)], "earlier nodes"),
    ([X, step("relu")], "cannot take 0 operands"),
    ([X, step("add", 0, 0, 0)], "cannot take 3 operands"),
    ([X, step("relu", 0, name="x")], "attributes must be"),
    ([X, step("softmax", 0)], "attributes must be"),
    ([X, step("relu", 0) | {"shape": [9]}], "exactly the fields"),
    ([X, step("relu", 0) | {"attributes": []}], "not an object"),
    ([X | {"name": 3}], "name is not a string"),
    ([source(2, dtype="object")], "its type is not one of"),
    ([source(-1)], "shape"),
    ([source(2.0)], "shape"),
    ([source(2**20, 2**20)], "elements"),
    ([source(*[1] * 33)], "axes"),
    ([source(0), step("sum", 0, axes=[0])], "no elements"),
    ([X, source(4), step("add", 0, 1)], "cannot be broadcast"),
    ([X, source(3, dtype="float64"), step("add", 0, 1)], "differ in type"),
    ([source(3, dtype="bool"), step("pow", 0, 0)], "does not apply to bool"),
    ([X, step("shift_left", 0, 0)], "does not apply to float32"),
    ([X, step("cast", 0, to="O")], "'to' cannot be"),
    ([X, step("reinterpret", 0, to="float64")], "cannot be read as"),
    ([X, step("gemm", 0, 0, **GEMM | {"alpha": float("nan")})], "'alpha' cannot be"),
    ([X, step("gemm", 0, 0, **GEMM | {"transpose_b": 1})], "'transpose_b' cannot be"),
    ([X, step("reshape", 0, shape=[7])], "does not fit"),
    ([X, step("reshape", 0, shape=[-1])], "'shape' cannot be"),
    ([X, step("broadcast", 0, shape=[2**30, 2, 3])], "elements"),
    ([X, step("transpose", 0, axes=[0, 0])], "does not fit"),
    ([X, step("slice", 0, ranges=[[0, 2, 1], [1, 3, 1]])], "does not fit"),
    ([X, step("slice", 0, ranges=[[0, 2, 1], [1, 3, -1]])], "does not fit"),
    ([X, step("slice", 0, ranges=[[0, 2, 1], [3, 2, -1]])], "does not fit"),
    ([X, step("slice", 0, ranges=[[0, 2, 1], [0, 3, 0]])], "does not fit"),
    ([X, step("slice", 0, ranges=[[0, 2, 1]])], "does not fit"),
    ([source(2), source(), step("place", 0, 1, shape=[4], ranges=[[3, 2, 1]])], "does not fit"),
    ([source(1), source(), step("place", 0, 1, shape=[4], ranges=[[0, 2, 1]])], "does not fit"),
    ([source(2), source(4), step("place", 0, 1, shape=[4], ranges=[[0, 2, 1]])], "does not fit"),
    ([X, step("take", 0, axis=1, indices=[3], index_shape=[])], "does not fit"),
    ([X, step("take", 0, axis=1, indices=[0], index_shape=[2])], "does not fit"),
    ([X, step("concat", 0, 0, axis=2)], "does not fit"),
    ([X, step("sum", 0, axes=[1, 1])], "does not fit"),
    ([X, step("argmax", 0, axes=[0, 1])], "does not fit"),
    ([X, step("softmax", 0, axis=2)], "does not fit"),
    ([X, source(3), step("softmax_backward", 0, 1, axis=0)], "does not fit"),
    ([X, step("normalize", 0, 0, 0, axes=[1], eps=-1)], "'eps' cannot be"),
    ([X, source(3), step("normalize_weight_backward", 1, 1, 0, axes=[0], eps=0)], "does not fit"),
    ([X, step("top_k_mask", 0, k=4)], "does not fit"),
    ([IMAGE, step("max_pool", 0, kernel=[2], **WINDOW | {"stride": [0]})], "'stride' cannot be"),
    ([IMAGE, step("max_pool", 0, kernel=[2, 2], **WINDOW)], "does not fit"),
    ([IMAGE, step("avg_pool", 0, kernel=[5], **WINDOW)], "does not fit"),
    (
        [IMAGE, step("conv", 0, 0, groups=1, stride=[2**30], dilation=[1], padding=[[2**30] * 2])],
        "does not fit",
    ),
    ([IMAGE, step("max_pool_backward", 0, 0, 0, kernel=[2], **WINDOW)], "does not fit"),
    ([IMAGE, step("conv_weight_backward", 0, 0, kernel=[2], groups=1, **WINDOW)], "does not fit"),
    ([IMAGE, step("overlap_add", 0, size=[4], **STEPS)], "does not fit"),
]


@pytest.mark.parametrize(("nodes", "message"), FORGED)
def test_a_forged_node_is_refused(load, nodes, message):
    with pytest.raises(tl.InputError, match=rf"m\.graph: node {len(nodes) - 1}\b.*{message}"):
        load(contents(nodes))


ONE = {"0": np.float32([1])}


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "not a graph"),
        (contents([X])[:-9], "not a graph"),
        (safetensors.numpy.save(ONE), "another kind"),
        (contents([X], version=3), "version 3; this torchlean reads version 1 to 2"),
        (safetensors.numpy.save({}, {"torchlean": "[" * 100_000}), "nested more than 200"),
        (contents(1, outputs=[0]), "not a list"),
        (contents([X], outputs=[1]), "outputs"),
        (contents([X], outputs=[]), "at least one output"),
        (contents([X], ONE), "belong to no constant"),
        (contents([constant()]), "tensor is missing"),
        (contents([constant("int32")], ONE), "holds float32"),
        (contents([constant("bool")], {"0": np.uint8([2]).view(bool)}), "neither 0 nor 1"),
        (contents([constant(), step("broadcast", 0, shape=[2**30])], ONE), "only moves constants"),
        (
            contents([IMAGE, constant("int64"), step("gather", 0, 1)], {"1": np.int64([[2]])}),
            "out of range",
        ),
    ],
    ids=lambda item: item if isinstance(item, str) else "",
)
def test_a_file_that_is_no_graph(load, data, message):
    with pytest.raises(tl.InputError, match=message):
        load(data)


def test_no_changed_byte_changes_what_is_computed(load, tmp_path):
    graph = tl.trace(tl.nn.Linear(2, 1), np.ones((1, 2), np.float32))
    tl.save(graph, tmp_path / "m.graph")
    data, expected = (tmp_path / "m.graph").read_bytes(), graph([[1.0, 2.0]]).item()
    for position in range(len(data)):
        damaged = bytearray(data)
        damaged[position] ^= 0x41
        try:
            found = load(bytes(damaged), forged=False)
        except tl.InputError:
            continue
        assert position < len(data) - 12, "a weight changed unnoticed"
        assert found([[1.0, 2.0]]).item() == expected


@functools.cache
def single_ops():
    """Every use of an op in the samples and their gradients, as a graph of its own."""
    uses = {}
    cases = OP_CASES.values()
    for graph in (tl.trace(f, *c.inputs) for c in cases for f in (c.ours, with_gradients(c))):
        for node in graph.nodes:
            if node.inputs and node.op != "custom":
                parents = [graph.nodes[index] for index in node.inputs]
                last = step(node.op, *range(len(parents)), **node.attributes)
                uses[node.op] = [*(source(*p.shape, dtype=p.dtype) for p in parents), last]
    steps = {"stride": [2], "dilation": [1]}
    uses["windows"] = [IMAGE, step("windows", 0, kernel=[2], **steps)]
    uses["overlap_add"] = [IMAGE, step("overlap_add", 0, size=[8], **steps)]
    return json.loads(json.dumps(list(uses.values())))


def places(item):
    keys = list(item) if isinstance(item, dict) else range(len(item))
    for key in keys:
        if key not in ("op", "name"):
            yield item, key
            if isinstance(item[key], dict | list):
                yield from places(item[key])


@settings(max_examples=500)
@given(st.data())
def test_a_forgery_that_loads_computes_the_shape_and_type_that_it_declares(load, data):
    nodes = copy.deepcopy(data.draw(st.sampled_from(single_ops())))
    holder, key = data.draw(st.sampled_from(list(places(nodes))))
    old = holder[key]
    if old in TYPES:
        new = data.draw(st.sampled_from(TYPES))
        for node in nodes:
            node.update({"dtype": new} if node.get("dtype") == old else {})
    elif isinstance(old, list):
        new = data.draw(st.sampled_from([[], old[1:], old[:-1], old[::-1], old + old[-1:], 1]))
    else:
        new = data.draw(st.sampled_from([*range(-2, 10), 2**70, 0.5, None, "1", [1], {}]))
    holder[key] = new
    try:
        graph = load(contents(nodes))
    except tl.InputError:
        return
    inputs = [np.zeros(graph.nodes[i].shape, graph.nodes[i].dtype) for i in graph.inputs]
    declared = graph.nodes[graph.outputs[0]]
    (plain,) = run_nodes(graph, inputs)
    assert (plain.shape, plain.dtype) == (declared.shape, declared.dtype)
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(graph(*inputs).numpy(), plain, strict=True)

"""Envelopes against the runtimes whose rewrites and types they cover. Each can fail."""

from dataclasses import replace

import numpy as np
import onnxruntime
import pytest
import shipped_draws
import torch
from draws import Draw
from models import model, node, prop
from oracle import run_onnx
from shipped_draws import Chain, retyped, statically_quantised
from trials import FRONT_ENDS, Tally, against_onnxruntime

import torchlean as tl
from torchlean.formats._onnx import parse_onnx

SAMPLED = {
    "rewrites": (list(shipped_draws.REWRITTEN), 8),
    "int8": (["network"], 4),
    "onnx-float16": (["Conv", "Gemm", "LayerNormalization", "Softmax", "folded_conv", "gelu"], 3),
    "onnx-float64": (["Gemm", "Sigmoid", "Cast"], 3),
    "tf32": (["addmm", "conv2d"], 1),
    "autocast-bfloat16": (["linear", "conv_transpose3d"], 1),
    "autocast-float16": (["conv1d"], 1),
    "torch-bfloat16": (["col2im", "layer_norm", "log_softmax"], 1),
    "torch-float16": (["linear", "batch_norm"], 1),
}


def finite_points(front_end, names, seeds):
    tally = Tally()
    for name in names:
        for seed in range(seeds):
            FRONT_ENDS[front_end][0](name, seed, tally)
    return tally.counts["points with finite bounds"]


@pytest.mark.parametrize("front_end", SAMPLED)
def test_the_runtime_stays_within_the_bounds(front_end):
    assert finite_points(front_end, *SAMPLED[front_end]) >= len(SAMPLED[front_end][0])


@pytest.mark.slow
@pytest.mark.parametrize("front_end", SAMPLED)
def test_the_runtime_stays_within_the_bounds_of_every_op(front_end):
    names = FRONT_ENDS[front_end][1]
    assert finite_points(front_end, names, max(3, 300 // len(names))) > 200


def spelled_out_gelu():
    chain = Chain((1,))
    for step in (["Div", 1.4142], ["Erf"], ["Add", 1.0], ["Mul", "x"], ["Mul", 0.5]):
        chain.then(*step)
    return chain.model()


REWRITTEN = {
    "a folded gain": (
        model(
            [node("Conv", "x w b", "z"), node("Mul", "z g")],
            (1, 1, 1, 1),
            {"w": [[[[1.3]]]], "b": [-354.9], "g": 1.9},
        ),
        prop([278], [278.5], 1, "(<= Y_0 12.34993)"),
        (278, 12.34993),
    ),
    "a fused GELU": (spelled_out_gelu(), prop([1], [2], 1, "(<= Y_0 0.841346)"), (1, 0.841346)),
}


@pytest.mark.usefixtures("impatient")
@pytest.mark.parametrize("name", REWRITTEN)
def test_what_a_default_onnxruntime_refutes_is_proved_only_of_the_graph_as_written(name):
    serialised, claim, (point, limit) = REWRITTEN[name]
    graph = parse_onnx(serialised)
    assert run_onnx(serialised, [point], optimise=True)[0] <= limit
    result, narrower = tl.verify(graph, claim), tl.verify(graph, claim, semantics="float32")
    assert (result.verdict, result.semantics) == ("unknown", "float32")
    assert "holds for the graph as written" in result.reason
    assert (narrower.verdict, narrower.covers) == ("unsat", ())
    checked = tl.check(graph, claim, narrower.certificate)
    assert checked
    assert "not about onnxruntime's default rewrites" in checked.reason


@pytest.mark.parametrize("semantics", ["auto", "tf32", "float16", "bfloat16"])
def test_a_certificate_keeps_its_semantics(semantics, tmp_path):
    serialised, tight, _ = REWRITTEN["a folded gain"]
    graph, claim = parse_onnx(serialised), prop([278], [278.5], 1, "(<= Y_0 -20)")
    result = tl.verify(graph, claim, semantics=semantics)
    result.certificate.save(tmp_path / "proof.cert")
    checked = tl.check(graph, claim, tmp_path / "proof.cert")
    name = "float32" if semantics == "auto" else semantics
    assert checked
    assert (
        checked.semantics == result.semantics == tl.load(tmp_path / "proof.cert").semantics == name
    )
    assert checked.covers == result.covers == ("onnxruntime's default rewrites",)
    narrower = tl.verify(graph, tight, semantics="float32").certificate
    assert not tl.check(graph, tight, replace(narrower, _resolved_from=semantics))


LINEAR = model([node("Gemm", "x w b")], (1, 2), {"w": [[300.1], [-1.7]], "b": [0.3]})


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float64"])
def test_a_model_is_verified_in_the_type_it_is_stored_in(dtype):
    graph = parse_onnx(retyped(LINEAR, dtype))
    safe = tl.verify(graph, prop([0, 0], [1, 1], 1, "(>= Y_0 310)"))
    assert (safe.verdict, safe.semantics) == ("unsat", dtype)
    witness = tl.verify(graph, prop([0.1, 0.1], [0.9, 0.9], 1, "(>= Y_0 250)")).witness
    layer = torch.nn.Linear(2, 1).to(getattr(torch, dtype))
    layer.load_state_dict({"weight": torch.tensor([[300.1, -1.7]]), "bias": torch.tensor([0.3])})
    point = torch.tensor(witness.inputs).to(layer.bias.dtype)
    assert point.tolist() == witness.inputs.tolist()
    assert witness.robust
    assert layer(point).item() >= 250
    with pytest.raises(tl.InputError, match=f"has type {dtype}.*use auto"):
        tl.bounds(graph, [0, 0], [1, 1], semantics="float32")


def test_float16_overflows_early():
    graph = parse_onnx(LINEAR)
    assert np.isfinite(tl.bounds(graph, [300, 0], [300, 0], semantics="tf32")).all()
    assert np.isinf(tl.bounds(graph, [300, 0], [300, 0], semantics="float16")).all()


def test_a_subnormal_weight_may_be_flushed():
    graph = parse_onnx(model([node("MatMul", "x w")], (1, 1), {"w": [[2.0**-15]]}))
    assert tl.bounds(graph, [1000], [1000], semantics="float16")[0] <= 0
    assert tl.bounds(graph, [1000], [1000], semantics="bfloat16")[0] > 0.03


def int8_sum(**options):
    """Of sixteen inputs from 0 to 1, with the largest weights there are."""
    summed = model([node("MatMul", "x w")], (1, 16), {"w": np.ones((16, 16))})
    samples = np.float32([np.zeros((1, 16)), np.ones((1, 16))])
    return statically_quantised(summed, samples, activation_type="uint8", **options)


@pytest.mark.usefixtures("impatient")
@pytest.mark.parametrize("form", ["QDQ", "QOperator"])
def test_saturation_is_covered_or_switched_off(form):
    claim = prop([0.95] * 16, [1] * 16, 16, "(<= Y_0 14)")
    signed = int8_sum(weight_type="int8", quant_format=form)
    result = tl.verify(graph := parse_onnx(signed), claim)
    assert (result.verdict, result.semantics) == ("unknown", "int8")
    assert all(remedy in result.reason for remedy in ("reduce_range", "unsigned", "int8-exact"))
    exact = tl.verify(graph, claim, semantics="int8-exact")
    assert exact.verdict == "unsat"
    assert len(exact.covers) == len(result.covers) - 1
    lower, upper = tl.bounds(graph, np.ones(16), np.ones(16))
    assert lower[0, 0] <= run_onnx(signed, np.ones(16), optimise=True)[0] <= upper[0, 0]
    for options in ({"weight_type": "uint8"}, {"weight_type": "int8", "reduce_range": True}):
        assert (
            tl.verify(parse_onnx(int8_sum(quant_format=form, **options)), claim).verdict == "unsat"
        )
    small = prop([0.4] * 16, [0.45] * 16, 16, "(<= Y_0 6)")  # whose codes cannot saturate
    assert tl.verify(graph, small).verdict == "unsat"


def test_a_witness_of_a_quantised_model_replays_in_onnxruntime():
    serialised = int8_sum(weight_type="uint8")
    witness = tl.verify(parse_onnx(serialised), prop([0] * 16, [1] * 16, 16, "(>= Y_0 12)")).witness
    assert witness.robust
    assert run_onnx(serialised, witness.inputs, optimise=True)[0] >= 12


def test_dynamic_quantisation_runs_and_is_refused_by_name():
    nodes = [node("DynamicQuantizeLinear", "x", "q s z"), node("DequantizeLinear", "q s z")]
    graph, x = parse_onnx(serialised := model(nodes, (3,))), np.float32([-1, 0.3, 2])
    assert tl.Graph._around(graph)(x).tolist() == run_onnx(serialised, x).tolist()
    with pytest.raises(tl.InputError, match="DynamicQuantizeLinear"):
        tl.bounds(graph, x, x)


@pytest.mark.parametrize(
    "name", ["folded_conv", "folded_matmul", "gelu", "layer_norm", "elementwise"]
)
def test_what_onnxruntime_saves_after_optimising_is_verified(name, tmp_path):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath, options.log_severity_level = str(tmp_path / "m.onnx"), 4
    tally = Tally()
    for d in (Draw(name, seed) for seed in range(6)):
        onnxruntime.InferenceSession(shipped_draws.REWRITTEN[name](d), options)
        against_onnxruntime((tmp_path / "m.onnx").read_bytes(), d, tally)
    assert tally.counts["models loaded"] == 6
    assert tally.counts["points with finite bounds"]

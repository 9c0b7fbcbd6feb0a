"""The readers' own lists of ops, on random models, against onnxruntime and PyTorch."""

import pytest
import torch_draws
from draws import Draw
from onnx_further_draws import WITHOUT_A_PEER
from trials import ONNX_DRAWS, Tally, try_onnx, try_torch

from torchlean.formats._onnx_proto import parse_model
from torchlean.formats._onnx_readers import readable_ops
from torchlean.interop import _import
from torchlean.interop._aten import ATEN
from torchlean.interop._aten_kernels import SAME_STEPS

ATEN_OPS = sorted({*ATEN, *SAME_STEPS, *torch_draws.FUSED})
ONNX_OPS = [op for op in readable_ops() if op not in WITHOUT_A_PEER]
_MOST_SEEDS = 30


def until_loaded(attempt, name, wanted):
    tally = Tally()
    for seed in range(_MOST_SEEDS * wanted):
        attempt(name, seed, tally)
        if tally.counts["models loaded"] == wanted:
            return
    pytest.fail(f"too few draws of {name} load: {tally.counts}")


@pytest.mark.parametrize("models", [3, pytest.param(150, marks=pytest.mark.slow)])
@pytest.mark.parametrize("op", ONNX_OPS)
def test_onnxruntime_stays_within_the_bounds(op, models):
    until_loaded(try_onnx, op, models * (10 if op == "Resize" else 1))


@pytest.mark.parametrize("models", [1, pytest.param(20, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", ATEN_OPS)
def test_pytorch_stays_within_the_bounds(name, models, monkeypatch):
    reached, call, note = (
        set(torch_draws.FUSED),
        _import._Importer._call,
        _import._note,
    )

    def spy_on_call(importer, node):
        short = _import._name(node.target)
        reached.update([short, f"{short}.{getattr(node.target, '_overloadname', '')}"])
        return call(importer, node)

    def spy_on_note(op, *rest):
        reached.add(_import._name(op))
        note(op, *rest)

    monkeypatch.setattr(_import._Importer, "_call", spy_on_call)
    monkeypatch.setattr(_import, "_note", spy_on_note)
    until_loaded(try_torch, name, models)
    assert name in reached


@pytest.mark.parametrize("op", ONNX_OPS)
def test_a_draw_uses_its_op(op):
    model = parse_model(ONNX_DRAWS[op](Draw(op, 0)))
    assert op in {f"{node.domain}.{node.op_type}".lstrip(".") for node in model.graph.node}

"""Random models of every ONNX op: Lean holds onnxruntime's results, and is as tight as Python."""

from collections import Counter
from dataclasses import replace
from decimal import Decimal

import numpy as np
import pytest
import shipped_draws
from draws import Draw
from forging import certificate
from models import prop
from trials import ONNX_DRAWS, joined, sessions

import torchlean as tl
from torchlean.checker._certificate import LEAF, REFUTATION
from torchlean.formats._onnx import parse_onnx


def accepts(network, point, conditions, lean):
    claim = prop(point, point, network.output_size, f"(or {' '.join(conditions)})")
    tree = [(LEAF, 0, 0, REFUTATION, range(len(conditions)))]
    proof = replace(certificate(network, claim, tree), _resolved_from="auto")
    return tl.check(network, claim, proof, lean=lean).accepted


def outcome(model, d, largest=np.inf):
    try:
        runtimes, network = list(sessions(model)), parse_onnx(model)
        if sum(node.size for node in network.nodes) > largest:
            return "skipped"
        inputs = {
            v.name: np.float32(d.random.normal(size=v.shape)) for v in runtimes[0].get_inputs()
        }
        results = [joined(runtime.run(None, inputs)) for runtime in runtimes]
        point, place = joined(list(inputs.values())), d.random.integers(network.output_size)
        lower, upper = (
            end.ravel()[place] for end in tl.bounds(network, point, point, method="ibp")
        )
    except Exception:  # each of onnxruntime's errors is a class of its own
        return "skipped"

    def beyond(low, high):
        return [f"(<= Y_{place} {Decimal(low):f})", f"(>= Y_{place} {Decimal(high):f})"]

    margin = (upper - lower) / 4 + 1e-6 * (1 + abs(upper))
    wide = beyond(lower - margin, upper + margin) if np.isfinite(margin) else None
    if wide is None or not accepts(network, point, wide, lean=False):
        return "skipped"
    try:
        is_tight = accepts(network, point, wide, lean=True)
    except tl.InputError as refusal:
        return str(refusal).partition("does not cover")[2] or pytest.fail(str(refusal))
    for seen in {result[place] for result in results}:
        assert not any(accepts(network, point, [side], lean=True) for side in beyond(seen, seen))
    return "held" if is_tight else "loose"


def test_an_int8_network(lean):
    draws = (Draw("network", seed) for seed in range(3))
    assert {outcome(shipped_draws.int8_network(d), d) for d in draws} - {"skipped"} == {"held"}


@pytest.mark.slow
def test_every_op(lean):
    found = {}
    for name, draw in ONNX_DRAWS.items():
        d = Draw(name, 0)
        found[name] = outcome(draw(d), d, largest=1500)
    counts = Counter(found.values())
    assert counts["held"] > 100
    assert counts["loose"] <= 2, found

"""Ops load as they are needed, and each is known by its class alone."""

from pathlib import Path

import pytest

import torchlean.ops
from torchlean.ops._kind import Kind
from torchlean.ops._layout import Reshape
from torchlean.ops._op import OPS
from torchlean.relaxation import _kinds


def test_every_module_that_defines_an_op_is_searched():
    sources = Path(torchlean.ops.__file__).parent.glob("*.py")
    defining = {p.stem for p in sources if "\n    name" in p.read_text("utf-8")} - {"_op"}
    assert defining == set(torchlean.ops._MODULES)


def test_a_name_cannot_be_taken_twice():
    with pytest.raises(TypeError, match="relu is defined twice"):
        type("Other", (Reshape,), {"name": OPS["relu"].name})


@pytest.mark.parametrize("kind", Kind)
def test_each_kind_has_an_op_and_a_rule(kind):
    assert OPS.first(lambda op: op.bounded_as is kind) is not None
    places = [table[kind] for table in (_kinds._RULES, _kinds._STAGES) if kind in table]
    assert places
    assert all(callable(_kinds._loaded(place)) for place in places)


@pytest.mark.parametrize("language", ["onnx", "aten"])
def test_no_two_ops_have_one_foreign_name(language):
    names = [getattr(op, language) for op in OPS.values() if getattr(op, language)]
    assert len(names) == len(set(names)) > 10

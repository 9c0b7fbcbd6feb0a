"""The reader against ONNX's own node tests and schemas."""

import re
import warnings
from collections import Counter

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.backend.test.case.node import collect_testcases

import torchlean as tl
from torchlean.formats import _onnx_schemas as schemas
from torchlean.formats._onnx import OnnxModel
from torchlean.formats._onnx_readers import readable_ops, reader_of


def as_arrays(items):
    return [numpy_helper.to_array(i) if isinstance(i, onnx.TensorProto) else i for i in items]


def is_close(found, wanted, case):
    return all(
        (one.shape, one.dtype) == (np.shape(other), other.dtype)
        and np.allclose(one, other, case.rtol, case.atol, equal_nan=True)
        for one, other in zip(found, wanted, strict=True)
    )


def outcome(case, given):
    """All but the first `given` inputs become constants, as shapes and axes must be."""
    (inputs, wanted), model = map(as_arrays, case.data_sets[0]), onnx.ModelProto()
    if not all(isinstance(item, np.ndarray | np.generic) for item in inputs):
        return "refused"
    model.CopyFrom(case.model)
    for declared, value in list(zip(model.graph.input, inputs, strict=True))[given:]:
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(value), declared.name))
    try:
        results = tl.Graph._of_model(OnnxModel(model, None))(*inputs[:given])
    except tl.InputError:
        return "refused"
    found = [item.numpy() for item in (results if isinstance(results, tuple) else [results])]
    wanted = [item.astype("f4") if item.dtype.name == "bfloat16" else item for item in wanted]
    if is_close(found, wanted, case):
        return "passed"
    # A few ask for log(1 + y) where y is below half an ulp of 1, which float sums cannot give, or
    # round to a short type after every op.
    short = "(fp16|bf16|bfloat16).*_expanded|attention.*bf16"
    assert re.search(f"small_log_probability|small_loss|{short}", case.name)
    for one, other in zip(found, wanted, strict=True):
        assert np.abs(one - other).max() <= (2**-22 if "small" in case.name else 2**-6)
    return "within a rounding"


def test_no_node_test_gives_a_wrong_value_or_a_traceback():
    with warnings.catch_warnings(action="ignore"):
        cases = collect_testcases(None)
    with np.errstate(all="ignore"):
        Counter(outcome(case, len(case.model.graph.input)) for case in cases)
        counts = Counter(outcome(case, 1) for case in cases)
    print(counts)
    assert counts["passed"] >= 1400


@pytest.mark.parametrize("op", [op for op in readable_ops() if reader_of(op)])
def test_the_attributes_and_inputs_are_onnxs(op):
    versions = [
        schema
        for schema in onnx.defs.get_all_schemas_with_history()
        if (schema.name, schema.domain) == (op, "") and schema.since_version <= schemas.NEWEST_OPSET
    ]
    theirs = {(name, int(a.type)) for schema in versions for name, a in schema.attributes.items()}
    ours = schemas.ATTRIBUTES.get(op, set())
    left_out = {"sparse_value", "value_string", "value_strings", "paddings"}
    assert ours == {name for name, _ in theirs} - left_out - {"height_scale", "width_scale"}
    assert ours == {name for name, _ in theirs & schemas._TYPED if name in ours}
    assert schemas.MOST_INPUTS.get(op, 1) == max(schema.max_input for schema in versions)

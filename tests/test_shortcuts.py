"""Where speed takes a way that a library does not promise, a change in it must be noticed."""

import subprocess
import sys

import numpy as np
import pytest

from torchlean import _llvm

WITHOUT_THE_PACKAGE = """
import sys
from torchlean.formats._onnx_proto import messages

ours = messages()
assert "onnx" not in sys.modules, "ONNX's message classes have moved, so start-up is slower"
import onnx

for name in ("ModelProto", "GraphProto", "TensorProto", "AttributeProto"):
    assert getattr(ours, name).DESCRIPTOR is getattr(onnx, name).DESCRIPTOR, name
"""


def test_onnxs_messages_load_alone_and_are_the_public_ones():
    done = subprocess.run(
        [sys.executable, "-c", WITHOUT_THE_PACKAGE], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


def test_an_arrays_address_is_numpys():
    whole = np.zeros((4, 6), np.float32)
    for array in (whole, whole[1:, ::2], whole.T, np.zeros(()), np.frombuffer(b"abcd", np.uint8)):
        assert _llvm.address_of(array) == array.ctypes.data


def test_another_layout_is_refused(monkeypatch):
    monkeypatch.setattr(_llvm, "address_of", lambda _: 0)
    with pytest.raises(RuntimeError, match="lays arrays out"):
        _llvm.require_known_layout()

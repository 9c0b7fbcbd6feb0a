"""Running what `tl.save` writes, with the programs that it is written for."""

import importlib.util

import numpy as np
import onnx
import onnxruntime
import torch

from torchlean.runtime._trees import leaves


def in_onnxruntime(path, inputs):
    onnx.checker.check_model(path, full_check=True)
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 3, 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(path, options)
    names = [value.name for value in session.get_inputs()]
    return session.run(None, dict(zip(names, map(np.asarray, inputs), strict=True)))


def torch_model(path):
    spec = importlib.util.spec_from_file_location("exported_model", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.Model()


def in_pytorch(path, inputs):
    outputs = torch_model(path)(*(torch.tensor(np.asarray(item)) for item in inputs))
    return outputs if isinstance(outputs, tuple) else [outputs]


def arrays(outputs):
    return [leaf.numpy() for leaf in leaves(outputs)]


def assert_close(found, expected, tolerance=2e-5):
    for ours, theirs in zip(arrays(found), arrays(expected), strict=True):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        finite = np.abs(theirs[np.isfinite(theirs)].astype(complex))
        scale = max(1.0, finite.mean()) if finite.size else 1
        np.testing.assert_allclose(ours, theirs, tolerance, tolerance * scale)

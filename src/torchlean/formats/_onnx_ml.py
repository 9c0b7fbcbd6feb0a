"""Reading the ops of scikit-learn's converter, apart from its trees."""

import numpy as np

from torchlean._errors import InputError
from torchlean.formats._onnx_call import ABSENT, Call
from torchlean.formats._onnx_further import ML, reads
from torchlean.formats._onnx_layers import unit_length
from torchlean.ops._builder import Symbol
from torchlean.ops._recipes import is_nan
from torchlean.ops._value import concatenate
from torchlean.storage._scalars import FLOAT32


def rows_of(call: Call) -> Symbol:
    x = call.symbol().to(FLOAT32)
    return x.unsqueeze(0) if x.ndim == 1 else x


def _numbers(call: Call, name: str) -> Symbol:
    return Symbol(call.builder, call.builder.stored(np.float32(call.attribute(name))))  # type: ignore[arg-type]


@reads("Scaler", ML)
def _scaler(call: Call) -> int:
    return ((call.symbol() - _numbers(call, "offset")) * _numbers(call, "scale")).to(FLOAT32).index


@reads("Binarizer", ML)
def _binarizer(call: Call) -> int:
    return (call.symbol() > call.number("threshold", 0)).to(call.dtype()).index


@reads("Imputer", ML)
def _imputer(call: Call) -> int:
    x, missing = call.symbol(), call.number("replaced_value_float", 0)
    is_missing = is_nan(x) if np.isnan(missing) else x == missing
    return _numbers(call, "imputed_value_floats").where(is_missing, x).index


@reads("Normalizer", ML)
def _normalizer(call: Call) -> int:
    x, norm = call.symbol().to(FLOAT32), call.text("norm", "MAX")
    if norm not in ("MAX", "L1", "L2") or x.ndim > 2:
        raise InputError(f"norm = {norm} on shape {list(x.shape)} is not supported")
    if norm == "L2":  # onnxruntime takes the root of each share of the squares
        size = unit_length(squares := x.square(), squares.sum(-1, True)).sqrt()
        return (-size).where(x < 0, size).index
    return unit_length(x, x.max(-1, True) if norm == "MAX" else abs(x).sum(-1, True)).index


@reads("ArrayFeatureExtractor", ML, widens=False)
def _features(call: Call) -> int:
    x, wanted = call.symbol(), call.symbol(1).flatten()
    rows = x.reshape(-1, x.shape[-1]).T.unsqueeze(0)._op("gather", wanted.unsqueeze(0))
    return rows[0].T.reshape(*(x.shape[:-1] or (1,)), -1).index


@reads("FeatureVectorizer", ML)
def _joined(call: Call) -> int:
    parts = [x.to(FLOAT32).reshape(x.shape[0] if x.ndim > 1 else 1, -1) for x in call.symbols()]
    if tuple(part.shape[1] for part in parts) != call.attribute("inputdimensions"):
        raise InputError("inputs that are cut or padded are not supported")
    return concatenate(parts, 1).index


@reads("ZipMap", ML)
def _zip_map(call: Call) -> int:
    """The scores stay a tensor, in the order of the classes."""
    return call.input(0)


def _scores(call: Call, count: int) -> Symbol:
    weights = _numbers(call, "coefficients").reshape(count, -1)
    bias = [_numbers(call, "intercepts")] if "intercepts" in call.attributes else []
    swaps = {"transpose_a": False, "transpose_b": True}
    return rows_of(call)._op("gemm", weights, *bias, alpha=1.0, beta=1.0, **swaps)


def transformed(call: Call, scores: Symbol) -> int:
    name = call.text("post_transform", "NONE")
    if name == "NONE":
        return scores.index
    if name not in ("LOGISTIC", "SOFTMAX") or scores.shape[1] == 1:
        raise InputError(f"post_transform = {name} is not supported here")
    return (scores.sigmoid() if name == "LOGISTIC" else scores.softmax(-1)).index


@reads("LinearRegressor", ML)
def _regressor(call: Call) -> int:
    return transformed(call, _scores(call, call.attributes.get("targets", 1)))


@reads("LinearClassifier", ML)
def _classifier(call: Call) -> list[int]:
    count = len(call.attribute("intercepts"))
    if count == 1:
        raise InputError("one row of coefficients for two classes is not supported")
    scores, classes = _scores(call, count), call.attributes.get("classlabels_ints", ())
    return [label_of(call, classes, scores.argmax(1)), transformed(call, scores)]


def label_of(call: Call, classes: tuple[int, ...], winner: Symbol) -> int:
    """There is none where the classes are strings."""
    return (
        Symbol(call.builder, call.constant(np.array(classes)))[winner].index if classes else ABSENT
    )

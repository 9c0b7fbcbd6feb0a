"""Makes the tools' default inputs: `python -m torchlean.tools._defaults` rewrites `defaults/`."""

import math
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import numpy as np

import torchlean as tl
from torchlean.formats._json import write_json
from torchlean.tools._documents import DEFAULTS
from torchlean.tools._exact import linear_spline
from torchlean.tools._lirpa import MODELS
from torchlean.tools._networks import Layers, dense, reference_layers
from torchlean.tools._pinn import term
from torchlean.tools._report import around, enclosed

# A digit's strokes on a seven-segment display, and where each lies on 8 × 8 pixels.
_STROKES = "abcdef bc abdeg abcdg bcfg acdfg acdefg abc abcdefg abcdfg"
_PLACES: dict[str, Any] = {
    **{name: np.s_[row, 2:6] for name, row in zip("agd", (0, 3, 6), strict=True)},
    **{"f": np.s_[1:3, 1], "b": np.s_[1:3, 6], "e": np.s_[4:6, 1], "c": np.s_[4:6, 6]},
}


def _box(lower: Any, upper: Any) -> dict[str, list[float]]:
    """Rounded outward to five decimals."""
    return {
        "lo": [math.floor(end * 1e5 - 0.5) / 1e5 for end in lower],
        "hi": [math.ceil(end * 1e5 + 0.5) / 1e5 for end in upper],
    }


def _weights(layers: Layers) -> dict[str, Any]:
    pairs = (zip(("weight", "bias"), layer, strict=True) for layer in layers)
    return {
        f"layers.{n}.{name}": part.tolist() for n, pair in enumerate(pairs) for name, part in pair
    }


def _lirpa() -> Iterator[tuple[str, Any]]:
    for name, (function, size) in MODELS.items():
        centre = [1] * size if name == "cnn" else range(1, size + 1)
        box = around(centre, {"mlp": "1", "cnn": "0.1"}.get(name, "0.5"))
        lower, upper = np.array(box, float).T.tolist()
        result = _box(*enclosed(tl.trace(function, tl.zeros(size)), box))
        yield f"lirpa-{name}", {"input_box": {"lo": lower, "hi": upper}, "result": result}


def _pinn() -> Iterator[tuple[str, Any]]:
    layers, points, step = reference_layers(1), [0.3, 0.6], Fraction(1, 100)
    u, second = (term(dense(layers, "tanh"), text, 1) for text in ("u", "uxx"))
    rows, differences = [], []
    for x in points:
        ends = np.array(
            [enclosed(u, around([Fraction(str(x)) + k * step], step)) for k in (-1, 0, 1)]
        )
        boxes = ({side: end for side, (end,) in _box(*pair).items()} for pair in ends)
        rows.append({"x": x, **dict(zip(("u_minus", "u", "u_plus"), boxes, strict=True))})
        differences.append((ends[0] - 2 * ends[1, ::-1] + ends[2])[:, 0] / float(step) ** 2)
    residuals = [np.ravel(enclosed(second, around([str(x)], step), "crown", 3)) for x in points]
    settings = {"pde": "uxx", "domain": [0, 1], "h": 0.01, "eps": 0.01, "points": points}
    bounds = {"residual_bounds": differences, "residual_bounds_deriv": residuals}
    boxed = {name: _box(*np.transpose(pairs)) for name, pairs in bounds.items()}
    yield "pinn-cert", {"model": _weights(layers), "pinn": settings, "u_bounds": rows, **boxed}

    network = dense(reference_layers(2), "tanh")
    sections: dict[str, Any] = {
        "initial": [(-0.4, 0), (0.2, 0)],
        "boundary": [(1, 0.5)],
        "data": [(0.1, 0.3)],
    }
    yield (
        "pinn-dataset-check",
        {
            name: [
                {"x": x, "t": t, "u": round(network(tl.tensor([[x, t]], "float32")).item(), 5)}
                for x, t in places
            ]
            for name, places in sections.items()
        },
    )


def _digits() -> Iterator[tuple[str, Any]]:
    """Made-up digits, and the classifier that picks the nearest clean one."""
    clean = np.zeros((10, 8, 8))
    for image, strokes in zip(clean, _STROKES.split(), strict=True):
        for stroke in strokes:
            image[_PLACES[stroke]] = 1
    weight, labels = clean.reshape(10, 64), np.arange(20) % 10
    layers = [(weight, -weight.sum(1) / 2)]
    noise = np.random.default_rng(0).normal(0, 0.35, (len(labels), 64))
    x = np.rint((weight[labels] + noise).clip(0, 1) * 8) / 8
    yield "digits-weights", _weights(layers)
    examples = [{"id": n, "x": x[n].tolist(), "y": int(label)} for n, label in enumerate(labels)]
    yield "digits", {"format": "digits_dataset_v0_1", "examples": examples}

    rows = []
    for n, label in enumerate(labels.tolist()):
        ends = _box(*(weight @ (x[n] + shift).clip(0, 1) + layers[0][1] for shift in (-0.02, 0.02)))
        guess = int((weight @ x[n] + layers[0][1]).argmax())
        rows.append(
            {
                "id": n,
                "label": label,
                "pred": guess,
                "logits_lo": ends["lo"],
                "logits_hi": ends["hi"],
            }
        )
    yield (
        "margin-report",
        {"format": "robust_margin_cert_v0_1", "eps": 0.02, "num_classes": 10, "examples": rows},
    )


def documents() -> dict[str, Any]:
    cube = [c for x in (-1, 2) for y in (-1, 1) for z in (8, 10) for c in (x, y, z)]
    camera = {"format": "torchlean.camera.box3d.v2", "point_count": 8, "corners3d": cube, "tol": 0}
    camera |= {
        "camera_P": [400, 0, 400, 0, 0, 400, 300, 0, 0, 0, 1, 0],
        "bbox2d": [350, 250, 500, 350],
    }
    halves = [{"lo": [a, 0], "hi": [a + 1, 1], "lb": [0.25], "threshold": [0]} for a in (-1, 0)]
    root = {"lo": [-1, 0], "hi": [1, 1]}
    return {
        **dict([*_lirpa(), *_pinn(), *_digits()]),
        "camera-box3d-cert": camera | {"image_width": 800, "image_height": 600},
        "abcrown-leaf": {
            "format": "abcrown_leaf_artifact_v0_1",
            "input_dim": 2,
            "root": root,
            "leaves": halves,
        },
        "spline-cert": linear_spline(),
    }


if __name__ == "__main__":
    for name, document in documents().items():
        write_json(DEFAULTS / f"{name}.json", document)

"""Margins of classifiers: a report on them, and the digits workflows."""

import hashlib
import time
from fractions import Fraction
from pathlib import Path
from typing import Any, get_args

import numpy as np

import torchlean as tl
from torchlean import nn, optim
from torchlean._extras import optional
from torchlean._files import read_bytes
from torchlean._types import Array
from torchlean.api._bounds import Method
from torchlean.formats._json import write_json
from torchlean.tools._documents import Fields, opened
from torchlean.tools._networks import read_network
from torchlean.tools._report import Options, around, conclude, enclosed

_AGREEMENT = 1e-5
"""A report whose bounds are tighter than the model's by more is refused. No margin rests on it."""


def _separated(ends: Any, label: int) -> bool:
    lower, upper = ends
    return all(lower[label] > high for other, high in enumerate(upper) if other != label)


def _pixel_box(x: Any, eps: Any) -> list[tuple[Fraction, Fraction]]:
    return [(max(low, Fraction(0)), min(high, Fraction(1))) for low, high in around(x, eps)]


def _examples(path: Path, model: tl.Graph, limit: int | None = None) -> tuple[Array, list[int]]:
    with opened(path) as fields:
        fields.require_format("digits_dataset_v0_1")
        items = fields.children("examples")[:limit]
        x = np.array([item.numbers("x", model.input_size) for item in items])
        if not ((x >= 0) & (x <= 1)).all():
            raise tl.InputError("a pixel is outside [0, 1]")
        return x, [item.integer("y", 0, model.output_size) for item in items]


def margin_report(options: Options) -> None:
    started = time.monotonic()
    if (options.model is None) != (options.dataset is None):
        raise tl.InputError("--model and --dataset go together")
    with opened(options.path) as fields:
        fields.require_format("robust_margin_cert_v0_1")
        classes, examples = fields.integer("num_classes", 1), fields.children("examples")
        counts = {"examples": len(examples), "nominal_ok": 0, "certified_ok": 0}
        for number, example in enumerate(examples, 1):
            label = example.integer("label", 0, classes)
            positive = _separated(np.array(example.box(classes, prefix="logits_")).T, label)
            if example.get("certified", bool, positive) != positive:
                raise tl.InputError(f"example {number - 1}: 'certified' contradicts its bounds")
            counts["nominal_ok"] += "pred" in example and example.integer("pred") == label
            counts["certified_ok"] += positive
            if options.timing_every and number % options.timing_every == 0:
                print(f"[margin report] {number} examples in {time.monotonic() - started:.3f} s")
        summary = Fields(fields.get("summary", dict, {}))
        for name, count in counts.items():
            if name in summary and summary.integer(name) != count:
                raise tl.InputError(f"the summary's {name} should be {count}")
        if options.model is not None:
            _recompute(fields, options)
    print(f"[margin report] examples={counts['examples']}")
    print(f"[margin report] nominal_ok={counts['nominal_ok']} (requires 'pred' in examples)")
    print(f"[margin report] positive_margin={counts['certified_ok']}")
    if options.timing:
        print(f"[margin report] seconds={time.monotonic() - started:.3f}")
    if options.model is None:
        return conclude(
            "the file agrees with itself", "that its bounds belong to any model; see --model"
        )
    return conclude(
        "each positive margin holds for the model within eps, inside [0, 1], in real arithmetic",
        "the last digits of the file's bounds, or anything about float32 execution",
    )


def _recompute(fields: Fields, options: Options) -> None:
    model, eps, meta = (
        read_network(options.model, "relu"),
        fields.number("eps"),
        Fields(fields.get("meta", dict, {})),
    )
    for key, path in {"weights_sha256": options.model, "dataset_sha256": options.dataset}.items():
        if key in meta:
            same = hashlib.sha256(read_bytes(path)).hexdigest() == meta.get(key)
            print(f"[margin report] {key} {'matches' if same else 'differs'}")
    if eps < 0 or fields.get("norm", str, "linf") != "linf":
        raise tl.InputError("it must be about the norm linf, with eps >= 0")
    x, labels = _examples(options.dataset, model)
    for number, example in enumerate(fields.children("examples")):
        row = example.integer("id", 0, len(x)) if "id" in example else number
        low, high = np.array(example.box(model.output_size, prefix="logits_")).T
        if row >= len(x) or example.integer("label") != labels[row]:
            raise tl.InputError(f"example {number}: its label is not the data set's")
        for method in get_args(Method):
            lower, upper = enclosed(model, _pixel_box(x[row], eps), method)
            if (low <= lower + _AGREEMENT).all() and (high >= upper - _AGREEMENT).all():
                break
        else:
            raise tl.InputError(
                f"example {number}: its bounds are tighter than the recomputed ones"
            )
        if _separated((low, high), labels[row]) and not _separated((lower, upper), labels[row]):
            raise tl.InputError(f"example {number}: its margin does not follow from the model")
        if (
            "pred" in example
            and example.integer("pred")
            != model(np.float32(x[row]).reshape(model.nodes[0].shape)).numpy().argmax()
        ):
            raise tl.InputError(f"example {number}: its pred is not the model's")


def _certify_digits(options: Options) -> str:
    model = read_network(options.weights, "relu")
    x, y = _examples(options.dataset, model, options.max)
    boxes = (enclosed(model, _pixel_box(row, options.eps), "ibp", semantics="float32") for row in x)
    by_boxes = sum(_separated(ends, label) for ends, label in zip(boxes, y, strict=True))
    found = tl.certify(model, x.astype(float), y, options.eps, clip=(0, 1))
    nominal, certified = int(found.correct.sum()), int(found.certified.sum())
    print(f"[digits] examples={len(x)} eps={float(options.eps):.6f}")
    print(f"[digits] nominal accuracy: {nominal}/{len(x)}")
    print(f"[digits] certified (IBP):   {by_boxes}/{len(x)}")
    print(f"[digits] certified (CROWN): {certified}/{len(x)}")
    conclude(
        "each certified label within eps, in every float32 execution", "anything about other images"
    )
    return f"total={len(x)}, nominal={nominal}, ibp={by_boxes}, crown={certified}"


def digits(options: Options) -> None:
    _certify_digits(options)


def digits_train_certify(options: Options) -> None:
    data = optional("sklearn.datasets").load_digits()
    x, order = data.data / 16, np.random.default_rng(options.seed).permutation(len(data.target))
    test, train = np.split(order, [round(options.test_size * len(order))])
    if not (len(test) and len(train)):
        raise tl.InputError("--test-size leaves nothing to test or to train on")
    model = nn.Sequential(nn.Linear(64, 10))
    trainer = tl.Trainer(model, nn.cross_entropy, optim.Adam(options.lr), seed=options.seed)
    steps = options.epochs * max(len(train) // options.batch, 1)
    trainer.fit(x[train], data.target[train], steps=steps, batch_size=options.batch)
    weights = {f"layers.{name}": value.tolist() for name, value in model.state_dict().items()}
    examples = [
        {"id": number, "x": x[row].tolist(), "y": int(data.target[row])}
        for number, row in enumerate(test[: options.max_test])
    ]
    documents = {
        options.weights: {"format": "digits_linear_weights_v0_1", **weights},
        options.dataset: {"format": "digits_dataset_v0_1", "examples": examples},
    }
    for path, document in documents.items():
        write_json(path, document)
        print(f"[digits] wrote {path}")
    print(f"[digits] report: {_certify_digits(options)}")

"""Checkpoints, weights and logs."""

import json
import math
import struct
from fractions import Fraction

import numpy as np
import pytest
import safetensors.numpy
import safetensors.torch
import stored
import torch
from training import MODES, X, Y, bits, plain, stateful, trainer

import torchlean as tl
from torchlean import nn, optim


@pytest.fixture
def path(tmp_path):
    return tmp_path / "file"


@pytest.mark.parametrize("before", MODES)
@pytest.mark.parametrize(("after", "parts"), [("eager", 1), ("typed-graph", 2)])
def test_resuming_gives_the_bits_of_not_stopping(tmp_path, path, before, after, parts):
    options = {"optimizer": optim.AdamW(optim.WarmupCosineLR(0.1, 2, 9)), "accumulate": parts}
    plan = {"batch_size": 8, "validation": (X, Y), "eval_every": 2}
    whole = trainer(seed=7, execution=before, **options)
    whole.fit(X, Y, steps=9, checkpoint=tmp_path / "whole", **plan)

    def crash(step, _):
        if step == 5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        trainer(seed=7, execution=before, **options).fit(
            X, Y, steps=9, checkpoint=path, checkpoint_every=3, callback=crash, **plan
        )
    resumed = trainer(execution=after, **options)
    resumed.step(X[:8], Y[:8])
    resumed.load(path)
    assert resumed.steps == 3
    resumed.fit(X, Y, steps=6, checkpoint=path, **plan)
    assert bits(resumed.model) == bits(whole.model)
    assert path.read_bytes() == (tmp_path / "whole").read_bytes()


def test_spoilt_weights_do_not_replace_a_good_checkpoint(path):
    run = trainer(nn.Linear(4, 1), lambda output, y: (output * y).square().sum().sqrt())
    with pytest.raises(FloatingPointError, match="'weight' is not finite after step 2"):
        run.fit(lambda step, _: (X, 1.0 - step), steps=5, checkpoint=path, checkpoint_every=1)
    run.load(path)
    assert run.steps == 1


def test_an_unwritable_checkpoint_is_found_before_the_run(path):
    run = trainer()
    with pytest.raises(tl.InputError, match="there is no folder"):
        run.fit(X, Y, steps=1, checkpoint=path / "below")
    assert run.steps == 0


def rewritten(**changes):
    def rewrite(path):
        with safetensors.safe_open(path, "np") as file:
            header = json.loads(file.metadata()["torchlean"]) | changes
        arrays = safetensors.numpy.load(path.read_bytes())
        path.write_bytes(safetensors.numpy.save(arrays, {"torchlean": json.dumps(header)}))

    return rewrite


def wider():
    return nn.Sequential(*list(stateful())[:3], nn.Linear(6, 4))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: trainer(wider()).save(path), r"'model.3.weight' is float32 \[4, 6\], not"),
        (lambda path: trainer(stateful().to("float64")).save(path), "is float64"),
        (lambda path: trainer(plain()).save(path), "has no 'model.1.weight'"),
        (lambda path: trainer(optimizer=optim.Adam(amsgrad=True)).save(path), "no place for"),
        (lambda path: trainer(optimizer=optim.AdamW()).save(path), "with AdamW, not Adam"),
        (lambda path: tl.save_weights(stateful(), path), "load_weights"),
        (lambda path: path.write_bytes(path.read_bytes()[:-1]), "damaged"),
        (lambda path: path.write_bytes(b""), "damaged"),
        (lambda path: path.unlink(), "cannot be read"),
        (rewritten(version=2), "version 2; this torchlean reads version 1"),
        (rewritten(format="other"), "its format is 'other'"),
        (rewritten(seed=-1), "damaged"),
        (rewritten(evaluations={"5": {}}), "damaged"),
        (rewritten(evaluations=[]), "damaged"),
        (rewritten(complex=["model.0.bias"]), "damaged"),
    ],
)
def test_a_checkpoint_that_does_not_fit_changes_nothing(path, spoil, message):
    run, clean = (trainer(seed=1, execution="eager") for _ in range(2))
    assert run.step(X, Y) == clean.step(X, Y)
    trainer().save(path)
    spoil(path)
    with pytest.raises(tl.InputError, match=f"^{path}: .*{message}"):
        run.load(path)
    assert run.fit(X, Y, steps=2, batch_size=8) == clean.fit(X, Y, steps=2, batch_size=8)
    assert bits(run.model) == bits(clean.model)


def weights(model):
    return {name: value.numpy().tobytes() for name, value in model.state_dict().items()}


@pytest.mark.parametrize("dtype", ["float16", "float32", "complex64", "complex128"])
def test_weights_come_back_bit_for_bit(path, dtype):
    model, other = (stateful().to(dtype).initialize(seed) for seed in (1, 2))
    model[0].bias = np.full(6, 1 / 3 + (0.1j if "complex" in dtype else 0))
    tl.save_weights(model, path)
    tl.load_weights(other, path)
    assert weights(other) == weights(model)


def test_weights_from_a_checkpoint(path):
    run, model = trainer(), stateful()
    run.fit(X, Y, steps=2, checkpoint=path)
    tl.load_weights(model, path)
    assert weights(model) == weights(run.model)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float64])
def test_weights_to_and_from_pytorch(path, dtype):
    theirs = torch.nn.Sequential(torch.nn.Linear(4, 3), torch.nn.BatchNorm1d(3)).to(dtype)
    ours = nn.Sequential(nn.Linear(4, 3), nn.BatchNorm1d(3))
    safetensors.torch.save_file(theirs.state_dict(), path)
    tl.load_weights(ours, path)
    np.testing.assert_array_equal(ours[0].weight, theirs[0].weight.detach().float())
    ours[0].bias = [1, 2, 3]
    tl.save_weights(ours, path)
    theirs.load_state_dict(safetensors.torch.load(path.read_bytes()))
    assert theirs[0].bias.tolist() == [1, 2, 3]


def test_some_weights_only(path):
    safetensors.numpy.save_file({"bias": np.ones(1), "other": np.ones(1)}, path)
    model = nn.Linear(2, 1)
    with pytest.raises(tl.InputError, match=r"missing \['weight'\], unexpected \['other'\]"):
        tl.load_weights(model, path)
    tl.load_weights(model, path, strict=False)
    assert model.bias.item() == 1
    with pytest.raises(tl.InputError, match="Fraction, which cannot be saved"):
        tl.save_weights(model.to(Fraction), path)


BINARY = b"TLSF32B" + struct.pack("<QQ QQQQ2f QQQf", 1, 2, 2, 1, 2, 2, 1.5, -2, 1, 1, 1, 0.25)
BITS_64 = [0x3FF8 << 48, 0xC000 << 48, 0x3FD0 << 48]
BITS_32 = [0x3FC0 << 16, 0xC000 << 16, 0x3E80 << 16]
COMPLEX_TAG = "torchlean_state_complex_v1(torchlean_state_float32_bits_v1)"


def bits_json(words=BITS_64, tag="torchlean_state_bits_v1", shape=(1, 2)):
    state = [{"shape": shape, "values": words[:2]}, {"shape": [1], "values": words[2:]}]
    return json.dumps({"format": tag, "state": state}).encode()


@pytest.mark.parametrize(
    ("data", "factor"),
    [
        (BINARY, 1),
        (bits_json(), 1),
        (bits_json(BITS_32, "torchlean_state_float32_bits_v1"), 1),
        (bits_json([[0, word] for word in BITS_32], COMPLEX_TAG), 1j),
    ],
)
def test_the_lean_librarys_checkpoints(path, data, factor):
    model = nn.Linear(2, 1).to("float32" if factor == 1 else "complex64")
    path.write_bytes(data)
    tl.load_weights(model, path)
    assert ((model.weight / factor).tolist(), model.bias.item() / factor) == ([[1.5, -2]], 0.25)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (BINARY + b"\0", "1 bytes follow"),
        (BINARY[:7] + b"\2" + BINARY[8:], "version 2"),
        (BINARY[:15] + b"\1" + BINARY[16:-28], "has 1 tensors, and the model 2"),
        (BINARY[:23] + b"\xff" * 8 + BINARY[31:], "ends too early"),
        *[(BINARY[:length], "ends too early") for length in (7, 20, 40, len(BINARY) - 1)],
        (bits_json(tag="torchlean_state_bits_v2"), "unknown format 'torchlean_state_bits_v2'"),
        (bits_json(shape=[2, 1]), r"\[1, 2\], not \[2, 1\]"),
        (bits_json(shape=[1, 3]), "2 values do not make"),
        (bits_json(shape=[-1, -2]), "shape is damaged"),
        *[(bits_json([0, 0, word]), "tensor 1.*unsigned") for word in (-1, 2**64, 1.5, True)],
        (bits_json([[0, 0]] * 3, COMPLEX_TAG), "complex in the file"),
        (bits_json(BITS_32, COMPLEX_TAG), "must be a pair"),
        (bits_json()[:-1], "not valid JSON"),
        (bits_json() + b"x", "not valid JSON"),
        (b"PK\3\4 an archive, as torch.save writes", "not a file of weights"),
    ],
)
def test_damaged_weights_change_nothing(path, data, message):
    model = nn.Linear(2, 1)
    before = bits(model)
    path.write_bytes(data)
    with pytest.raises(tl.InputError, match=message):
        tl.load_weights(model, path)
    assert bits(model) == before


def test_a_log_is_strict_json_and_comes_back(path):
    log = tl.TrainLog("Run", notes=["lr=0.1"], colors={"loss": "#000000"})
    log.record(0, loss=math.inf)
    log.record(5, loss=tl.tensor(0.5))
    log.record(5, reward=-math.inf)
    log.save(path)
    document = json.loads(path.read_text(), parse_constant=pytest.fail)
    assert (document["version"], document["title"], document["steps"]) == (1, "Run", [0, 5])
    assert [s["values"] for s in document["series"]] == [["Infinity", 0.5], ["NaN", "-Infinity"]]
    back = tl.TrainLog.load(path)
    np.testing.assert_equal(back.series, log.series)
    assert (back.notes, back.colors["loss"]) == (["lr=0.1"], "#000000")


MINIMAL = {"steps": [0, 9], "series": [{"name": "loss", "values": [2, 0.5]}]}


def test_the_minimal_log(path):
    path.write_text(json.dumps(MINIMAL))
    assert tl.TrainLog.load(path) == tl.TrainLog("Training", [0, 9], {"loss": [2, 0.5]})


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ([], "must be a JSON object"),
        ({}, "'steps' is missing"),
        (MINIMAL | {"version": 2}, "version 2"),
        (MINIMAL | {"steps": [0]}, "2 values for 1 steps"),
        (MINIMAL | {"steps": [0, 0.5]}, "'steps' holds"),
        (MINIMAL | {"series": MINIMAL["series"] * 2}, "two series"),
        (MINIMAL | {"series": [{"name": "loss", "values": [1, "low"]}]}, "no number"),
        (MINIMAL | {"steps": [1, 10**400]}, "64 bits"),
    ],
)
def test_damaged_logs(path, document, message):
    path.write_text(json.dumps(document))
    with pytest.raises(tl.InputError, match=message):
        tl.TrainLog.load(path)


def test_a_released_checkpoint_resumes_to_the_releases_bits():
    """For long enough that eager mode compiles every op. The losses are those of 0.1.0."""
    run, x = stored.trainer(), np.arange(12).reshape(6, 2) % 5
    run.load(stored.FIRST / "checkpoint.safetensors")
    losses = [run.step(x, x[:, :1] * x[:, 1:]) for _ in range(300)][::99]
    assert losses == [11.189960479736328, 1.310740351676941, 6.666283130645752, 0.7804703712463379]

"""What each release stored opens whole. A new format version adds a folder, and a migration."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import stored
from workspace import output, refusal

import torchlean as tl

pytestmark = pytest.mark.usefixtures("empty_folder")


@pytest.fixture
def release():
    return stored.FIRST


@pytest.mark.parametrize("model", ["dense.graph", "neurons.graph", "mixed.graph", "mixed.onnx"])
def test_a_certificate_is_still_accepted(release, model):
    path = release / model
    assert tl.check(path, path.with_suffix(".vnnlib"), path.with_suffix(".cert"))


def test_and_by_lean(release, lean):
    files = (release / f"neurons.{ending}" for ending in ("graph", "vnnlib", "cert"))
    assert tl.check(*files, lean=True)


def test_a_graph_computes_what_it_did(release):
    found = tl.load(release / "dense.graph")([[30.0, 25.0]])
    assert found.tolist() == [[14.802899360656738, -12.895611763000488]]
    found = tl.load(release / "mixed.graph")(np.arange(16, dtype="f").reshape(1, 1, 4, 4) / 16)
    assert found.tolist() == [[0.544769287109375, 0.455230712890625]]


def test_a_numerical_certificate(release):
    assert tl.load(release / "dense.ranges").check(release / "dense.graph")


def test_a_checkpoint_is_restored_whole_and_goes_on(release, tmp_path):
    trainer, path = stored.trainer(), release / "checkpoint.safetensors"
    trainer.load(path)
    trainer.save(again := tmp_path / "again")
    np.testing.assert_equal(*map(safetensors.numpy.load_file, (again, path)))
    np.testing.assert_equal(trainer.log.series, tl.TrainLog.load(release / "log.json").series)
    trainer.step(np.eye(2), np.ones((2, 1)))
    assert trainer.steps == 5


@pytest.mark.parametrize("name", ["weights.safetensors", "checkpoint.safetensors"])
def test_weights(release, name):
    model = stored.trainer().model.eval()
    tl.load_weights(model, release / name)
    assert model(np.float32([[1, 2]])).item() == 3.8934431076049805


def test_a_log(release):
    log = tl.TrainLog.load(release / "log.json")
    assert (log.title, log.steps, log.notes) == ("Training", [1, 2, 3, 4], ["seed=3"])
    assert log.series["val_loss"][1::2] == [0.3803250789642334, 2.1165900230407715]


# For each small JSON file, a command that reads it and something that it prints.
COMMANDS = {
    "policy.json": ("view {} --out page.html", "wrote"),
    "path.json": ("view {} --out page.html", "wrote"),
    "json-weights.json": ("pytorch_roundtrip --action import --weights {}", "[0.185758]"),
    "cars.ranges.json": ("mlp --csv {.parent}/cars.csv --holdout 0.2 --log false", "rmse_mpg"),
}
FIRST_STAGE = "verify twostage-hybrid-van-stage2 --weights {}"


@pytest.mark.parametrize("name", COMMANDS)
def test_the_examples_files(release, name):
    command, printed = COMMANDS[name]
    assert printed in output(command.format(release / name))


def test_a_first_stage(release, monkeypatch):
    seen = []
    monkeypatch.setattr("torchlean.tools._lyapunov._train", lambda *given: seen.extend(given))
    output(FIRST_STAGE.format(path := release / "first-stage.json"))
    bits = seen[2].hidden.weight.numpy().view(np.uint32).ravel()
    assert bits.tolist() == json.loads(path.read_text())["w1"]


READS = {
    **dict.fromkeys(["dense.cert", "dense.graph", "dense.ranges"], tl.load),
    "checkpoint.safetensors": lambda path: stored.trainer().load(path),
    "weights.safetensors": lambda path: tl.load_weights(stored.trainer().model, path),
    "log.json": tl.TrainLog.load,
}


@pytest.mark.parametrize("name", [*READS, *COMMANDS, "first-stage.json"])
def test_a_newer_version_is_refused_by_name(tmp_path, name):
    shutil.copy(stored.FIRST / "cars.csv", tmp_path)
    (path := tmp_path / name).write_bytes(
        stored.with_header((stored.FIRST / name).read_bytes(), version=99)
    )
    message = "of version 99; this torchlean reads version 1"
    if name in READS:
        with pytest.raises(tl.InputError, match=message):
            READS[name](path)
    else:
        assert message in refusal(COMMANDS.get(name, [FIRST_STAGE])[0].format(path))


@pytest.mark.parametrize(
    "path",
    [stored.FIRST / name for name in ("dense.cert", "mixed.graph", "dense.ranges")]
    + [stored.SECOND / name for name in ("ball.cert", "noted.graph", "ball.property")],
    ids=lambda path: path.name,
)
def test_the_same_thing_is_written_as_the_same_bytes(tmp_path, path):
    tl.save(tl.load(path), tmp_path / path.name)
    assert (tmp_path / path.name).read_bytes() == path.read_bytes()


@pytest.mark.parametrize(
    "names",
    [
        ("shaved.graph", "shaved.vnnlib", "shaved.cert.gz"),
        ("clipped.graph", "clipped.vnnlib", "clipped.cert.gz"),
        ("ball.graph", "ball.property", "ball.cert"),
    ],
)
@pytest.mark.parametrize("in_lean", [False, True])
def test_a_certificate_of_version_2(names, in_lean, request):
    if in_lean:
        request.getfixturevalue("lean")
    assert tl.check(*(stored.SECOND / name for name in names), lean=in_lean)


def test_a_graph_with_notes():
    path = stored.SECOND / "noted.graph"
    assert stored.header_of(path.read_bytes())["version"] == 2
    found = tl.load(path)(np.float32([[[1, 2]]])).tolist()[0][0][:2]
    np.testing.assert_allclose(found, [-0.8029295802116394, -0.05800265818834305], rtol=1e-5)


@pytest.mark.parametrize("name", ["evidence", "proof"])
def test_a_folder_passes_its_audit(name):
    shutil.copytree(stored.SECOND / name, name)
    assert output(f"audit {name}").startswith("accepted")


def test_a_suite_writes_what_it_did():
    output(f"suite {stored.SECOND}/instances.csv --out results.csv --witnesses witnesses")
    old, new = (
        (folder / "results.csv").read_text().splitlines() for folder in (stored.SECOND, Path())
    )
    assert new[0].startswith(old[0])
    old, new = (
        json.loads(next((folder / "witnesses").iterdir()).read_text())
        for folder in (stored.SECOND, Path())
    )
    assert old.keys() <= new.keys()
    found = tl.load(stored.SECOND / "clipped.graph")([old["inputs"]])
    assert found.tolist()[0] == pytest.approx(old["outputs"])

"""Text files as editors and other systems save them. Tables are in test_table.py."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import stored
from draws import Draw
from models import DEMO
from workspace import output, refusal

import torchlean as tl
from torchlean._files import decoded
from torchlean.examples._text import read_corpus
from torchlean.tools._documents import DEFAULTS

CLEAN = (DEMO / "within_40m.vnnlib").read_text()


@pytest.fixture(params=["utf-8-sig", "utf-16", "utf-16-be", "latin-1"])
def saved(request, tmp_path):
    def save(text, suffix):
        mark = "\ufeff" * (request.param == "utf-16-be")
        (path := tmp_path / f"saved{suffix}").write_bytes(
            (mark + text).replace("\n", "\r\n").encode(request.param)
        )
        return path

    return save


def test_a_property(saved):
    head = "; größe\n(set-logic QF_LRA)\n(set-info :source |two (\nlines|)\n"
    text = f"{head}{CLEAN.replace('Y_1', '|Y_1|')}\n(check-sat)\n(get-model)\n(exit)\n"
    assert tl.load(saved(text, ".vnnlib")) == tl.load(DEMO / "within_40m.vnnlib")


def test_an_error_counts_lines_as_an_editor_does(saved):
    with pytest.raises(tl.InputError, match=r"line 10: '0,5'.*write a decimal point"):
        tl.load(saved("(set-info :a |\n|)\n" + CLEAN.replace("X_0 40", "X_0 0,5"), ".vnnlib"))


def test_json(saved):
    text = (stored.FIRST / "log.json").read_text().replace("Training", "größe").replace(",", ",\n")
    assert tl.TrainLog.load(saved(text, ".json")).title == "größe"
    spline = saved((DEFAULTS / "spline-cert.json").read_text(), ".json")
    assert "verified" in output(f"verify spline-cert {spline}")


def test_a_checkpoint_in_json(saved):
    text = '\n{"format": "torchlean_state_float32_bits_v1", "state": [{"shape": [1, 1], '
    model = tl.nn.Linear(1, 1, bias=False)
    tl.load_weights(model, saved(text + '"values": [1065353216]}]}', ".json"))
    assert model.weight.item() == 1


def test_a_corpus(saved):
    assert read_corpus(saved("Größe\nzählt\n", ".txt")) == "Größe\nzählt\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_decoding_guesses_nothing_from_the_words(encoding):
    words = ["größe", "é", "µ", "°", "€", "“q”", "…", "×", "¦", "™", "x", "1.5", "\t", "\n", "\x1b"]
    for d in (Draw("text", seed) for seed in range(300)):
        text = " ".join(d.random.choice(d.random.choice(words, 3), d.pick(0, 1, 2, 50)))
        text = "(assert x)\n" * d.pick(0, 0, 500) + text
        assert decoded(text.encode(encoding)) == text
    assert decoded(bytes(range(32, 256))) == bytes(range(32, 256)).decode("latin-1")


def test_what_is_no_text_is_named(tmp_path):
    (tmp_path / "p.vnnlib").write_bytes(CLEAN.encode("utf-16-le"))
    assert "byte-order mark" in refusal(f"verify {DEMO}/brake.onnx {tmp_path}/p.vnnlib")


@pytest.mark.usefixtures("empty_folder")
@pytest.mark.parametrize("name", ["a b (1)", "größe 模型", "-x", "[%s]{0}$'#;", "v1.2.", "n" * 240])
def test_odd_names(name):
    names = [f"{name}.{ending}" for ending in ("ONNX", "vnnlib", "cert.GZ")]
    for source, target in zip(("brake.onnx", "within_40m.vnnlib"), names, strict=False):
        shutil.copy(DEMO / source, target)
    model, prop, proof = map(shlex.quote, names)
    assert output(f"verify --certificate={proof} -- {model} {prop}").startswith("unsat")
    assert output(f"check -- {model} {prop} {proof}").startswith("accepted")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_name_that_is_not_utf8(tmp_path):
    proof = os.fsencode(tmp_path) + b"/gr\xf6\xdfe.cert"
    files = [DEMO / "brake.onnx", DEMO / "within_40m.vnnlib", "--certificate", proof]
    command = [sys.executable, "-m", "torchlean", "verify", *files]
    ran = subprocess.run(
        command, env=os.environ | {"PYTHONIOENCODING": "utf-8:strict"}, check=False
    )
    assert ran.returncode == 0
    assert tl.check(*files[:2], os.fsdecode(proof))


@pytest.mark.usefixtures("empty_folder")
def test_a_list_of_instances_from_windows():
    shutil.copytree(DEMO, "demo")
    Path("rows.csv").write_text("demo\\brake.onnx;demo\\within_40m.vnnlib;9,5\r\n", "utf-16")
    assert "1 unsat" in output("suite rows.csv --out results.csv")

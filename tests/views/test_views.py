import base64
import io
import json
import re
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from models import DEMO, graph, mlp_model, node, vnnlib
from PIL import Image
from workspace import output, refusal, torchlean

import torchlean as tl
from torchlean import floats, views

pytestmark = pytest.mark.usefixtures("empty_folder")

MARKUP = '<script>alert("$\\frac$")</script><img src=x onerror=y>'


class Page(HTMLParser):
    def __init__(self, item):
        super().__init__()
        self.tags, self.texts, self.pictures = set(), [], []
        self.feed(item if isinstance(item, str) else item._repr_html_())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        if tag == "img":
            data = base64.b64decode(dict(attributes)["src"].removeprefix("data:image/png;base64,"))
            self.pictures.append(Image.open(io.BytesIO(data)))

    def handle_data(self, data):
        self.texts += [data] if data.strip() else []

    def after(self, text, count):
        at = self.texts.index(text) + 1
        return self.texts[at : at + count]


def test_a_tensor():
    page = Page(tl.tensor([[1.0, 2.0], [np.inf, 6.0]]))
    assert page.after("not finite", 5) == ["1", "6", "3", "2.16025", "1"]
    assert len(Page(tl.rand(30, 2, 30, seed=0)).pictures) == 1
    for odd in (tl.tensor(1j), tl.zeros(0, 3), tl.tensor([True]), tl.tensor([1], floats.binary16)):
        assert Page(odd).texts[0].startswith(f"Tensor {list(odd.shape)}")


def test_float_bits():
    tenth = ["normal", "0", "01111011", "10011001100110011001101", "0x3dcccccd", "1.49e-09", "0"]
    page = Page(views.float_bits("0.1", np.nextafter(np.float32(0.1), 1), 1e-45, -np.inf, np.nan))
    assert page.after("0.1", 7) == tenth
    assert page.after("0x3dccccce", 2) == ["0", "1"]
    assert {"subnormal", "infinite", "NaN"} <= set(page.texts)
    assert "01111" in Page(floats.binary16(1)).texts


def test_a_tape_shows_each_values_gradient():
    page = Page(views.tape(lambda x: (x * x).sum() * 3, tl.tensor([1.0, 2.0])))
    assert page.after("argument", 3) == ["[2]", "[1. 2.]", "[ 6. 12.]"]
    assert page.after("mul", 4) == ["0, 0", "[2]", "[1. 4.]", "[3. 3.]"]


def test_an_execution_and_bounds():
    network = graph([node("Relu", "x", "r"), node("Sub", "r x")], (1,))
    assert Page(views.execution(network, np.float32([-2]))).after("sub", 2) == ["[1]", "[2.]"]
    ibp, crown, _ = Page(views.bounds(network, [1], [2], semantics="real")).after("Y_0", 3)
    assert json.loads(ibp) + json.loads(crown) == pytest.approx([-1, 1, 0, 0], abs=1e-9)


def test_a_confusion_matrix():
    page = Page(views.confusion([[1, 0], [0, 1], [0, 1]], [0, 0, 1]))
    assert page.after("label", 8) == list("01011101")
    with pytest.raises(tl.InputError, match="one prediction for each"):
        views.confusion([0], [0, 1])


def test_users_text_is_only_text():
    log = tl.TrainLog(
        MARKUP, [1, 2], {MARKUP: [1, np.nan], "_x": [np.inf] * 2}, [MARKUP], {MARKUP: MARKUP}
    )
    log.save("log.json")
    tl.save(graph([node("Relu", "x", name=MARKUP)], (1,)), "m.onnx")
    grid = {"width": 1, "height": 1, "before": [0], "after": [1], "notes": [MARKUP]}
    Path("grid.json").write_text(json.dumps(grid))
    for name in ("log.json", "m.onnx", "grid.json"):
        output(f"view {name} --out page.html")
        page = Page(Path("page.html").read_text())
        assert MARKUP in page.texts
        assert "script" not in page.tags
        assert len(page.pictures) == 1
        output(f"view {name} --out new/picture.png")
        assert np.array(Image.open("new/picture.png").convert("L")).std() > 5


def test_verdicts_and_certificates():
    proved = tl.verify(DEMO / "brake.onnx", DEMO / "within_40m.vnnlib", workers=1)
    proved.certificate.save("p.cert")
    output("view p.cert --out c.html")
    for page in (Page(proved), Page(Path("c.html").read_text())):
        assert page.after("leaves", 1) == [str(proved.certificate.leaves)]
    refuted = tl.verify(DEMO / "brake.onnx", DEMO / "within_50m.vnnlib", workers=1)
    assert np.float32(*Page(refuted).after("X_0", 1)) == refuted.witness.inputs[0]


@pytest.mark.parametrize("shape", [(1, 64), (1, 1, 8, 8), (1, 3, 8, 9), (8, 9, 3), (192,)])
def test_a_counterexample_is_drawn_as_an_image(shape, monkeypatch):
    from matplotlib.axes import Axes

    drawn, imshow = [], Axes.imshow
    monkeypatch.setattr(Axes, "imshow", lambda a, x, **k: drawn.append(x) or imshow(a, x, **k))
    network = tl.trace(lambda x: x.reshape(-1)[:2], tl.zeros(*shape))
    size = network.input_size
    found = tl.verify(network, tl.load(_written(vnnlib([0] * size, [1] * size, 2, "(>= Y_1 0.9)"))))
    assert len(Page(found).pictures) == 1
    middle, example, _ = drawn
    assert (middle == 0.5).all()
    assert example.shape[0] == 8
    assert example[(0, 0, 1) if shape[-1] == 3 else (0, 1, 0)] == found.witness.inputs[1] >= 0.9


def _written(text):
    Path("p.vnnlib").write_text(text)
    return "p.vnnlib"


def test_verify_draws_on_request():
    Path("m.onnx").write_bytes(mlp_model([(np.ones((64, 1)), [0])]))
    line = f"verify m.onnx {_written(vnnlib([0] * 64, [1] * 64, 1, '(>= Y_0 60)'))} --picture"
    assert torchlean(f"{line} c.png")[0] == 2
    assert Image.open("c.png").width > 900
    assert "must end in .html or .png" in refusal(f"{line} c.gif")


def test_without_matplotlib_the_tables_remain(monkeypatch):
    monkeypatch.setattr("torchlean.views._view.find_spec", lambda _: None)
    assert re.search(r"torchlean\[examples\].*<table>", tl.TrainLog()._repr_html_(), re.S)


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ({"width": 2, "height": 1, "before": [0], "after": [0]}, "each of 2 cells"),
        (
            {"width": 2, "height": 1, "before": [[1, 0]], "after": []},
            "neither an action nor a cell",
        ),
        ({"width": 1, "height": 1, "before": [0], "after": [0], "version": 2}, "version 2"),
        ({"steps": [1]}, "'series' is missing"),
    ],
)
def test_bad_artifacts(document, message):
    Path("a.json").write_text(json.dumps(document))
    assert message in refusal("view a.json --out a.png")
    assert not Path("a.png").exists()

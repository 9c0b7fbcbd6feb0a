"""The outcomes that the README of TorchLean's sample files gives."""

import json
import re

import pytest
from workspace import output, torchlean


@pytest.fixture
def samples(data, empty_folder):
    return data / "torchlean"


@pytest.mark.parametrize(
    "pattern",
    [
        *(f"lirpa-{name}/*.json" for name in ("mlp", "cnn", "attention", "gru", "encoder")),
        *(f"lirpa-{name}/older/*.json" for name in ("mlp", "cnn", "attention", "gru", "encoder")),
        *(f"{name}/**/*.json" for name in ("camera-box3d-cert", "pinn-cert", "spline-cert")),
        "abcrown-leaf/sample*",
        "ode/*_cert.json",
    ],
)
def test_it_is_accepted(samples, pattern):
    tool, files = pattern.partition("/")[0], list(samples.glob(pattern))
    assert files
    flag = {"ode": "--cert", "spline-cert": "--arithmetic ieee"}.get(tool, "")
    for path in files:
        assert "Established" in output(f"verify {tool} {flag} {path}")


def test_the_raw_dump_is_accepted_only_once_converted(samples):
    dump = samples / "abcrown-leaf/example_raw_leaf_dump.json"
    assert torchlean(f"verify abcrown-leaf {dump}")[0] == 1
    assert "Checked 1 leaves: ok=1, bad=0" in output(f"verify abcrown-leaf {dump} --convert c.json")


@pytest.mark.parametrize(
    ("name", "rows"),
    [
        (
            "1d",
            ["0 bad=2 max|err|≈1.758767", "0 bad=2 max|err|≈2.270775", "0 bad=2 max|err|≈1.994088"],
        ),
        (
            "2d",
            ["0 bad=0 max|err|≈0.000000", "0 bad=4 max|err|≈2.407542", "0 bad=2 max|err|≈1.685124"],
        ),
    ],
)
def test_the_data_sets(samples, name, rows):
    line = f"verify pinn-dataset-check {samples}/pinn-dataset-check/sample_dataset_{name}.json"
    assert re.findall("ok=(.*)", output(line)) == rows
    assert torchlean(f"{line} --strict")[0] == 1


def test_the_digits(samples):
    weights, images = (
        samples / "digits/digits_linear_weights.json",
        samples / "digits/digits_test.json",
    )
    printed = output(f"verify digits --weights {weights} --dataset {images} --max 360")
    assert re.findall(r"(\d+)/360", printed) == ["349", "318", "331"]
    report = samples / "margin-report/digits_linear_margin_cert.json"
    printed = output(f"verify margin-report {report} --model {weights} --dataset {images}")
    assert re.findall(r"=(\d+)", printed) == ["360", "349", "318"]
    assert printed.count("sha256 matches") == 2


def test_the_bounds_are_tight(samples):
    printed = output(f"verify lirpa-gru {samples}/lirpa-gru/gru_gate_cert.json")
    ends = [end for row in re.findall(r"(?:lo|hi): (.*)", printed) for end in json.loads(row)]
    assert 0.9999 <= min(ends) <= max(ends) <= 1.0001
    printed = output(f"verify pinn-cert {samples}/pinn-cert/pinn_cert.json")
    lower, upper = json.loads(re.search(r"u'' in (.*)", printed)[1])
    assert -5.5 < lower < -5.39 < upper < -5.3

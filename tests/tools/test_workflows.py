import json
import re
from pathlib import Path

import numpy as np
import pytest
import torch
from workspace import number, output, torchlean

from torchlean.tools._networks import reference_layers

pytestmark = pytest.mark.usefixtures("empty_folder")


def box(name, text):
    pairs = re.findall(rf"{re.escape(name)} lo ?[:=] (.*)\n.* hi ?[:=] (.*)", text)
    return np.array([[json.loads(end) for end in pair] for pair in pairs])


def test_the_small_mlp():
    ((lower, upper),) = box("output box", output("verify torchlean-ibp"))
    assert 1.904 - 2.1e-6 <= lower <= 1.904 < 2.256 <= upper <= 2.256 + 2.1e-6


def test_softmax_and_loss_hold_pytorchs_values():
    printed = output("verify torchlean-crown-ops --arithmetic ieee")
    steps = torch.cartesian_prod(*[torch.linspace(-0.05, 0.05, 11)] * 2)
    weight = torch.tensor([[1, -0.5], [0.2, 0.7], [-0.3, 0.1]])
    p = ((steps + torch.tensor([0.2, -0.1])) @ weight.T + torch.tensor([0.1, -0.2, 0])).softmax(1)
    y = (steps + torch.tensor([0.3, -0.4])) @ torch.tensor([[0.4, 1.2], [-0.3, 0.1]])
    loss = (y + torch.tensor([0.05, -1.02])).square().mean(1, True)
    for name, values, count in (
        ("] p", p, 2),
        ("margin", p[:, :1] - p[:, 1:2], 1),
        ("loss", loss, 3),
    ):
        boxes = box(name, printed)
        assert len(boxes) == count
        for lower, upper in boxes:
            assert ((lower <= values.numpy()) & (values.numpy() <= upper)).all()
            assert (upper - lower < 3 * np.ptp(values.numpy(), axis=0)).all()


def test_the_attention_block():
    boxes = box("loss", output("verify torchlean-transformer-ibp --with-crown"))[..., 0]
    assert len(boxes) == 3
    assert (boxes[:, 0] < 0.9995).all()
    assert ((boxes[:, 1] > 0.9999) & (boxes[:, 1] < 2.1)).all()


def test_the_trained_classifier():
    printed = output("verify torchlean-mlp-workflow")
    assert number("worst margin", printed) > 1 > 10 * number("avg_loss(on samples)", printed)
    assert "is certified" in printed


def test_digits():
    assert re.findall(r"(\d+)/20", output("verify digits"))[:2] == ["17", "14"]
    printed = output("verify digits-train-certify --epochs 30 --max 40")
    assert (
        40 >= number("nominal", printed) >= number("crown", printed) >= number("ibp", printed) > 25
    )
    again = output(
        "verify digits --weights data/digits/weights.json --dataset data/digits/test.json --max 40"
    )
    assert again in printed


def reference(points):
    for number_, (weight, bias) in enumerate(reference_layers(points.shape[1])):
        points = (points.tanh() if number_ else points) @ torch.tensor(weight).T + torch.tensor(
            bias
        )
    return points[:, 0]


def test_a_residual_near_a_point_holds_pytorchs():
    points = torch.cartesian_prod(*[torch.linspace(-0.01, 0.01, 5, dtype=torch.float64)] * 2)
    points = (points + torch.tensor([-0.2, 0.3], dtype=torch.float64)).requires_grad_()
    u = reference(points)
    (first,) = torch.autograd.grad(u.sum(), points, create_graph=True)
    u_xx = torch.autograd.grad(first[:, 0].sum(), points)[0][:, 0]
    true, widths = (first[:, 1] + u * first[:, 0] - 0.01 * u_xx - u**3).tolist(), []
    for flags in ("", "--method crown", "--method crown --split-depth 2"):
        printed = output(f"verify pinn-cli {flags} '-u^3 + ut + u*u_x - 0.01*uxx' -0.2 0.3 0.01")
        lower, upper = json.loads(re.search("residual ∈ (.*)", printed)[1])
        assert lower <= min(true) < max(true) <= upper
        widths.append(upper - lower)
    assert widths[0] > widths[1] > widths[2] < 1.02 * np.ptp(true)


def rechecked(printed):
    return output(re.search("again: torchlean (.*)", printed)[1]).startswith("accepted")


def test_a_residual_on_a_whole_domain():
    points = torch.linspace(-1, 1, 2001, dtype=torch.float64)[:, None]
    largest = (reference(points) - torch.sin(torch.pi * points[:, 0])).abs().max().item()
    line = "verify pinn-cli 'u - sin(pi*x)' --domain [-1,1] --out p"
    assert rechecked(output(f"{line} --bound {largest * 1.001:.6f}"))
    assert number("bound", output(line)) == pytest.approx(2 * largest, rel=0.01)
    status, printed, _ = torchlean(f"{line} --bound {largest * 0.999:.6f}")
    assert (status, "refuting point" in printed, Path("p/proof.cert").exists()) == (1, True, False)
    assert "<img" in Path("p/plot.html").read_text()


def line_file(name, slope, start):
    Path(name).write_text(json.dumps({"layers.0.weight": [[slope]], "layers.0.bias": [start]}))
    return name


def ode(rhs, *segments, slack=0):
    items = [
        {"t0": t0, "t1": t1, "init": init}
        | {
            "lowerWeights": line_file(f"l{n}.json", *low),
            "upperWeights": line_file(f"u{n}.json", *high),
        }
        for n, (t0, t1, init, low, high) in enumerate(segments)
    ]
    Path("c.json").write_text(
        json.dumps({"rhs": rhs, "segments": items, "settings": {"slack": slack}})
    )
    status, printed, error = torchlean("verify ode --cert c.json --out p --timeout 5")
    assert (status == 0) == ("Established" in printed)
    return status, printed + error


FIRST = 0, 1, 0, (0.5, -0.01), (1.1, 0.01)  # around sin t, whose slope falls from 1 to 0.5403


@pytest.mark.usefixtures("impatient")
@pytest.mark.parametrize(
    ("segments", "message"),
    [
        (
            [FIRST, (1, 1.5, {"lo": 0.48, "hi": 1.12}, (0, 0.4), (0.6, 0.6))],
            "all segments succeeded",
        ),
        (
            [FIRST, (1, 1.5, {"lo": 0.5, "hi": 1.12}, (0, 0.4), (0.6, 0.6))],
            "outside the next initial",
        ),
        ([FIRST, (1.001, 1.5, 1, (0, 0.4), (0.6, 0.6))], "do not join"),
        ([(0, 1, 0, (0.5404, -0.01), (1.1, 0.01))], "lower network rises faster"),
        ([(0, 1, 0, (0.5, -0.01), (0.9999, 0.01))], "upper network rises more slowly"),
        ([(0, 1, 0, (0.5, 1e-9), (1.1, 0.01))], "initial values are outside"),
    ],
)
def test_corridors(segments, message):
    status, printed = ode("cos(t)", *segments)
    assert (message in printed, status) == (True, "succeeded" not in message)
    if not status:
        assert output("check p/segment1/model.graph p/segment1/claim.vnnlib p/segment1/proof.cert")


@pytest.mark.usefixtures("impatient")
def test_slack_poles_and_equality():
    assert (
        "voids the proof" in ode("cos(t)", (0, 1, 0, (0.5404, -0.01), (1.1, 0.01)), slack=0.01)[1]
    )
    assert "no slack was used" in ode("cos(t)", FIRST, slack=0.01)[1]
    # Both walls push inward, but the solution runs into u = 0, where f is undefined.
    assert ode("-1/u", (0, 1, 0.5, (0, -1), (0, 1)))[0] == 1
    assert ode("1/u - 1", (0, 1, 1, (0, 0.5), (0, 2)))[0] == 0
    assert "no certificate" in ode("u*(1-u)", (0, 5, 0.1, (0, 0), (0, 1)))[1]
    assert ode("u*(1-u) + 1e-30", (0, 5, 0.1, (0, 0), (0, 1)))[0] == 1
    inline = "verify ode --rhs 1 --t0 0 --t1 1 --init 0.5 --maxDepth 3"
    flags = f"--lower {line_file('a.json', 0.5, 0)} --upper {line_file('b.json', 2, 1)}"
    assert "verification succeeded" in output(f"{inline} {flags}")


def test_a_trained_controller_is_proved_and_can_be_proved_again():
    printed = output("verify twostage-torchlean-cegis-van --width 8 --steps 800 --rounds 1 --out p")
    assert number("sampled_share", printed) > 0.05
    assert rechecked(printed)
    line = "verify twostage-pythononly-certgen --model p/v.onnx --region [-2,2]x[-2,2]"
    line += " --dynamics van_der_pol"
    assert "Established" in output(
        f"{line} --controller p/controller.onnx --level {number('level', printed) / 2}"
    )
    status, printed, _ = torchlean(f"{line} --prove")
    assert (status, "refuting point" in printed) == (1, True)
    output(f"{line} --out b.json")
    assert json.loads(Path("b.json").read_text())["V"][0] <= 0


def test_an_untrained_controller_is_no_proof():
    line = (
        "verify twostage-hybrid-van-stage2 --width 4 --steps 1 --rounds 0 --seed 1 --weights w.json"
    )
    status, printed, error = torchlean(line)
    assert (status, "Established" in printed, "not proved" in error) == (1, False, True)
    assert len(json.loads(Path("w.json").read_text())["w1"]) == 8
    assert torchlean(line)[1].count("[stage1] step") == 1 < printed.count("[stage1] step")

"""The one class of docs/adding-an-op.md is all that a smooth activation takes."""

import re
import subprocess
import sys
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs" / "adding-an-op.md"
AGAINST_OTHERS = """
import onnx, onnxruntime
from exported import Model
from torchlean._worker import Worker
from torchlean.contract._checks import arguments, budget_shares
from torchlean.train._interval_pass import IntervalPass

assert "Mish" in [node.op_type for node in onnx.load("mish.onnx").graph.node]
point = np.float32([[0.3, -0.7]])
session = onnxruntime.InferenceSession("mish.onnx")
lower, upper = tl.bounds(graph, point, point)
for found in (
    *session.run(None, {session.get_inputs()[0].name: point}),
    Model()(torch.tensor(point)).detach().numpy(),
    tl.from_torch(Model().eval(), point)(point).numpy(),
):
    assert ((lower <= found) & (found <= upper) & (upper - lower < 1e-3)).all()

tl.save(graph, "mish.graph")
assert tl.check("mish.graph", claim, result.certificate)
assert tl.numerical_certificate(graph, point - 0.1, point + 0.1).check(graph)
assert tl.verify(graph, tl.robustness([0.8, -0.5], 0, 1.0, classes=2)).verdict == "sat"

samples = arguments(20000, np.random.default_rng(0))
theirs = torch.nn.functional.mish(torch.tensor(samples)).numpy()
for profile in ("checked_cpu", "aten_cpu"):
    with tl.backends.use(profile):
        ours = tl.tensor(samples)._op("mish").numpy()
    assert budget_shares(new_op.Mish.curve, samples, np.stack([ours, theirs])).max() < 1

grid = torch.linspace(-6, 6, 101, requires_grad=True)
torch.nn.functional.mish(grid).sum().backward()
ours = tl.grad(lambda v: v._op("mish").sum())(tl.tensor(grid.detach().numpy()))
np.testing.assert_allclose(ours.numpy(), grid.grad, atol=1e-5)

# Its least value lies inside the interval, so the ends alone would miss it.
ends = tl.tensor([[-3.0, 0]]), tl.tensor([[0.0, 0]])
margins = IntervalPass(lambda v: v._op("mish"), ends[1]).margins(*ends, tl.tensor([[1.0, 0]]))
assert abs(float(margins[0, 1]) - 0.30884) < 1e-5

worker = Worker()
assert worker.submit(getattr, new_op.Mish.curve, "turns").result() == new_op.Mish.curve.turns
worker.stop()
"""


def test_the_manuals_activation_works_everywhere(tmp_path):
    definition, use = re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)
    assert definition.count("\nclass ") == 1
    (tmp_path / "new_op.py").write_text(definition)
    (tmp_path / "main.py").write_text(f"import new_op\n{use}{AGAINST_OTHERS}")
    done = subprocess.run([sys.executable, "main.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.splitlines() == re.findall(r"print\(.*\)  # (.*)", use)

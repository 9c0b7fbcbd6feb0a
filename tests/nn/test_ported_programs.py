"""PyTorch programs run here once their imports are changed, and a Trainer takes their loop."""

import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from training import MODES, bits

import torchlean as tl
from torchlean import optim

RANDOM = np.random.default_rng(0)
IMAGES, LABELS = np.float32(RANDOM.uniform(size=(6, 1, 8, 8))), np.arange(6) % 3
BATCHES = {
    "digits": (IMAGES, LABELS),
    "autoencoder": (IMAGES, LABELS),
    "language": (RANDOM.integers(5, size=(6, 6)), LABELS),
}


def program(name, ported):
    source, scope = (Path(__file__).parents[1] / "programs" / f"{name}.py").read_text(), {}
    if ported:
        source = source.replace("import torch\n", "import torchlean as torch\n")
        source = re.sub(r"(?m)^(import|from) torch\b", r"\1 torchlean", source)
    exec(source, scope)
    return SimpleNamespace(**scope)


def trainer(ours, model, **options):
    class Loss(tl.Objective):
        def __call__(self, model, x, y, step):
            return ours.loss(model, x, y)

    return tl.Trainer(model, Loss(), optim.SGD(0.05, momentum=0.9), **options)


@pytest.mark.parametrize("name", BATCHES)
def test_without_noise_it_trains_as_in_pytorch(name):
    torch.manual_seed(0)
    ours, theirs = program(name, True), program(name, False)
    module, run = theirs.Model(0), trainer(ours, ours.Model(0), execution="typed-graph")
    tl.copy_weights(module, run.model)
    optimizer = torch.optim.SGD(module.parameters(), 0.05, momentum=0.9)
    for _ in range(4):
        optimizer.zero_grad()
        (loss := theirs.loss(module, *map(torch.tensor, BATCHES[name]))).backward()
        optimizer.step()
        assert run.step(*BATCHES[name]) == pytest.approx(loss.item(), rel=1e-4)
    tl.copy_weights(run.model, back := theirs.Model(0))
    torch.testing.assert_close(back.state_dict(), module.state_dict(), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("name", BATCHES)
def test_with_noise_it_resumes_to_the_same_bits_in_the_other_mode(name, tmp_path):
    ours = program(name, True)
    first, second = (
        trainer(ours, ours.Model(0.3), execution=mode, seed=seed) for seed, mode in enumerate(MODES)
    )
    for run in (first, second):
        run.step(*BATCHES[name])
    first.save(tmp_path / "run")
    second.load(tmp_path / "run")
    for _ in range(3):
        assert first.step(*BATCHES[name]) == second.step(*BATCHES[name])
    assert bits(first.model) == bits(second.model)

"""What the Trainer computes: against PyTorch, on all kinds of batches, and when things go wrong."""

import gc
import io
import sys
import tracemalloc
from fractions import Fraction
from functools import partial

import numpy as np
import pytest
import torch
from training import MODES, X, Y, bits, plain, stateful, trainer

import torchlean as tl
from torchlean import nn, optim
from torchlean.backends._profile import CURRENT, use
from torchlean.runtime._recording import LISTENERS


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("clip", "parts"), [(None, 1), (0.1, 1), (100.0, 1), (0.1, 3)])
def test_training_is_pytorchs(mode, clip, parts):
    layers = torch.nn.Linear(4, 6, bias=False), torch.nn.BatchNorm1d(6), torch.nn.Linear(6, 3)
    theirs = torch.nn.Sequential(*layers).double()
    ours = nn.Sequential(nn.Linear(4, 6, bias=False), nn.BatchNorm1d(6), nn.Linear(6, 3))
    ours.to("float64").load_state_dict(theirs.state_dict())
    rule = optim.AdamW(0.05, eps=0.01)
    run = trainer(ours, optimizer=rule, execution=mode, clip_grad_norm=clip, accumulate=parts)
    optimizer = torch.optim.AdamW(theirs.parameters(), 0.05, eps=0.01)
    x, y = torch.tensor(X).double(), torch.tensor(Y)
    for _ in range(6):
        optimizer.zero_grad()
        total = 0
        for rows in np.split(np.arange(22), [7, 14] if parts == 3 else []):
            loss = torch.nn.functional.cross_entropy(theirs(x[rows]), y[rows]) * len(rows) / 22
            loss.backward()
            total += loss.item()
        if clip:
            torch.nn.utils.clip_grad_norm_(theirs.parameters(), clip)
        optimizer.step()
        assert run.step(X, Y) == pytest.approx(total, 1e-9)
    for name, value in theirs.state_dict().items():
        np.testing.assert_allclose(ours.state_dict()[name], value, 1e-8, 1e-10)
    scores = theirs.eval()(x)
    assert run.evaluate(X, Y, batch_size=5) == pytest.approx(
        {
            "loss": torch.nn.functional.cross_entropy(scores, y).item(),
            "accuracy": (scores.argmax(1) == y).double().mean().item(),
        }
    )
    assert (run.execution, ours.training) == (mode, True)


def test_fit_learns_and_leaves_a_model_to_trace():
    run = trainer()
    log = run.fit(X.astype(float), Y.tolist(), steps=60, batch_size=8)
    assert (log.steps, run.steps, run.execution) == (list(range(1, 61)), 60, "typed-graph")
    assert not any(module.training for module in run.model.modules())
    assert (tl.trace(run.model, X[:1])(X).numpy().argmax(1) == Y).mean() > 0.85


def test_the_seed_decides_all_that_was_not_drawn():
    def outcome(seed, model):
        trainer(model, seed=seed).fit(X, Y, steps=2, batch_size=8)
        return bits(model)

    assert outcome(1, stateful()) == outcome(1, stateful()) != outcome(2, stateful())
    assert bits(trainer(plain(), seed=3).model) == bits(plain().initialize(3))
    assert bits(trainer(plain().initialize(4), seed=3).model) == bits(plain().initialize(4))


def batches_seen(rows, batch_size, *lengths, seed=0):
    seen, numbers = [], np.arange(rows)

    def loss(output, target):
        seen.append(target.tolist())
        return output.sum()

    run = trainer(nn.Linear(1, 1), loss, seed=seed, execution="eager")
    for steps in lengths:
        run.fit(numbers[:, None], numbers, steps=steps, batch_size=batch_size)
    return seen


@pytest.mark.parametrize(("rows", "size"), [(14, 4), (5000, 1600)])
def test_each_epoch_is_a_new_shuffle_without_repeats(rows, size):
    seen = batches_seen(rows, size, 9)
    epochs = np.reshape(seen, (3, 3 * size)).tolist()
    assert [len(set(epoch)) for epoch in epochs] == [3 * size] * 3
    assert epochs[0] != epochs[1] != epochs[2]
    assert batches_seen(rows, size, 4, 5) == seen != batches_seen(rows, size, 9, seed=1)


def test_a_small_data_set_is_one_batch():
    assert batches_seen(3, 8, 2) == [[0, 1, 2]] * 2


def test_a_language_model_on_random_windows():
    text = np.arange(200) % 5

    def windows(step, random):
        rows = random.integers(190, size=(4, 1)) + np.arange(3)
        return text[rows], text[rows + 1]

    run = trainer(nn.Embedding(5, 5), partial(nn.cross_entropy, dim=-1), optim.Adam(0.3))
    log = run.fit(windows, steps=25, validation=lambda: run.evaluate(windows, batches=3))
    assert (log.series["val_accuracy"][-1], run.execution) == (1, "typed-graph")
    assert run.evaluate(windows) == run.evaluate(windows) != run.evaluate(windows, batches=2)


class TwoInputs(nn.Module):
    def __init__(self):
        self.layer = nn.Linear(4, 1)

    def forward(self, x, scale):
        return self.layer(x)[:, 0] * scale


class Scheduled(tl.Objective):
    def __call__(self, model, x, y, step):
        return 0 * model(*x).sum() + step + y[0].mean() - y[1].mean()


@pytest.mark.parametrize("mode", MODES)
def test_several_inputs_and_targets_or_none(mode):
    x, ones = (X, X[:, 0]), np.ones(22)
    run = trainer(TwoInputs(), Scheduled(), execution=mode)
    assert run.fit(x, (3 * ones, ones), steps=3, batch_size=4).series["loss"] == [2, 3, 4]
    run = trainer(TwoInputs(), lambda output: output.square().mean(), execution=mode)
    before = run.evaluate(x)
    run.fit(x, steps=20)
    assert list(before) == ["loss"]
    assert run.evaluate(x)["loss"] < before["loss"] / 2


@pytest.mark.parametrize("mode", MODES)
def test_complex_regression(mode):
    model, z = nn.Linear(1, 1).to("complex64"), np.array([[1], [-1], [1j], [-1j]])
    model.weight = np.zeros((1, 1))
    run = trainer(model, lambda a, b: nn.mse_loss(a, b) / 2, optim.SGD(0.2), execution=mode)
    assert run.fit(z, (2 - 1j) * z + 0.5 + 0.75j, steps=50).series["loss"][0] == 2.90625
    assert model(tl.tensor([2 + 3j])).item() == pytest.approx(7.49989 + 4.74993j, abs=1e-5)


def test_fractions_train_exactly():
    model = nn.Linear(1, 1, bias=False).to(Fraction)
    model.weight = [[Fraction(1, 3)]]
    run = trainer(model, lambda output: output.square().sum(), optim.SGD(0.125))
    run.fit([[1]], steps=2)
    assert (model.weight.item(), run.execution) == (Fraction(3, 16), "eager")


def test_accuracy_leaves_out_padding_and_counts_nan_as_wrong():
    model = nn.Linear(2, 2)
    model.weight = np.eye(2)
    run = trainer(model)
    assert (
        run.evaluate([[1.0, 0], [1, 0], [1, 0], [np.nan, 0]], [0, 1, -100, 0])["accuracy"] == 1 / 3
    )


def test_validation_and_callbacks_leave_the_run_as_it_is():
    quiet, busy, seen = trainer(), trainer(), []
    expected = quiet.fit(X, Y, steps=5, batch_size=8)

    def callback(step, loss):
        seen.append(loss)
        return step == 5 or "only True stops"

    log = busy.fit(X, Y, steps=9, batch_size=8, validation=(X, Y), eval_every=2, callback=callback)
    assert (log.series["loss"], bits(busy.model)) == (expected.series["loss"], bits(quiet.model))
    assert seen == log.series["loss"]
    assert np.isfinite(log.series["val_loss"]).tolist() == [False, True, False, True, True]
    assert log.series["val_accuracy"][-1] == quiet.evaluate(X, Y)["accuracy"]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("parts", [1, 2])
def test_a_non_finite_loss_changes_nothing(mode, parts):
    run, clean = (trainer(execution=mode, accumulate=parts) for _ in range(2))
    poisoned = X.copy()
    poisoned[-1] = np.nan
    with pytest.raises(FloatingPointError, match="step 3 is nan"):
        run.fit(lambda step, _: (poisoned if step == 2 else X, Y), steps=9)
    clean.fit(X, Y, steps=2)
    assert (run.steps, bits(run.model)) == (2, bits(clean.model))
    assert (run.step(X, Y), bits(run.model)) == (clean.step(X, Y), bits(clean.model))


class Interrupter:
    """Raises KeyboardInterrupt at one line, of those that the Trainer's own machinery runs."""

    FILES = ("_trainer.py", "_runner.py", "_procedure.py", "_plans.py", "_cell.py", "_recording.py")

    def __init__(self, at):
        self.left = at

    def __call__(self, frame, event, _):
        if not frame.f_code.co_filename.endswith(self.FILES):
            return None
        if event == "line" and frame.f_code.co_name not in ("held", "value", "read", "_own"):
            self.left -= 1
            if not self.left:
                raise KeyboardInterrupt
        return self


@pytest.mark.parametrize(("mode", "parts"), [("eager", 1), ("typed-graph", 1), ("typed-graph", 2)])
def test_ctrl_c_anywhere_leaves_a_whole_number_of_steps(mode, parts):
    def make():
        model = nn.Sequential(nn.Dropout(), nn.Linear(4, 3, bias=False))
        return trainer(model, optimizer=optim.SGD(0.01, 0.5), execution=mode, accumulate=parts)

    run, clean, tracer, at = make(), make(), sys.gettrace(), 0
    run.step(X, Y)
    while True:
        at += 1
        sys.settrace(Interrupter(at))
        try:
            run.step(X, Y)
            break
        except KeyboardInterrupt:
            pass
        finally:
            sys.settrace(tracer)
        assert not LISTENERS.overlays
        while clean.steps < run.steps:
            clean.step(X, Y)
        assert bits(run.model) == bits(clean.model), at
        run.step(X, Y)
    clean.fit(X, Y, steps=run.steps - clean.steps)
    assert at > 20
    assert (run.log, bits(run.model)) == (clean.log, bits(clean.model))


@pytest.mark.parametrize(("mode", "steps"), [("eager", 100), ("typed-graph", 3000)])
def test_memory_grows_by_the_log_alone(mode, steps):
    run = trainer(plain(), execution=mode)
    tracemalloc.start()
    try:
        used = []
        for count in 50, steps, steps, steps:
            run.fit(X, Y, steps=count, batch_size=8)
            gc.collect()
            used.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    # A leak shows in every stretch; a cache that fills, or a table that doubles, in only some.
    assert np.diff(used).min() < 10 * steps + 10_000


class Growing(TwoInputs):
    def forward(self, x):
        self.late = nn.Linear(1, 1)
        return self.late(self.layer(x))


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(
    ("stream", "wanted", "shown"),
    [(Terminal, True, True), (Terminal, False, False), (io.StringIO, True, False)],
)
def test_progress_shows_on_a_terminal_only(capsys, monkeypatch, stream, wanted, shown):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr("torchlean._progress._QUIET_SECONDS", 0)
    monkeypatch.setattr(sys, "stderr", screen := stream())
    trainer(plain()).fit(X, Y, steps=3, progress=wanted, callback=lambda step, _: print(step))
    assert " of 3, loss" in screen.getvalue() if shown else not screen.getvalue()
    assert capsys.readouterr().out == "1\n2\n3\n"


def test_the_profile_is_the_trainers_or_else_the_callers():
    seen = []

    def loss(output, target):
        seen.append(CURRENT.get().profile.name)
        return nn.cross_entropy(output, target)

    for options in {}, {"device": "cpu"}, {"profile": "aten_cpu", "device": "cpu"}:
        with use("blas_cpu"):
            trainer(plain(), loss, execution="eager", **options).step(X, Y)
    assert seen == ["blas_cpu", "checked_cpu", "aten_cpu"]


@pytest.mark.parametrize("mode", MODES)
def test_a_run_can_move_between_profiles(mode):
    moving, fixed = (trainer(execution=mode, optimizer=optim.SGD(0.1, 0.9)) for _ in range(2))
    for profile in "checked_cpu", "aten_cpu", "blas_cpu", "aten_cpu", "checked_cpu":
        with use(profile):
            assert moving.step(X, Y) == pytest.approx(fixed.step(X, Y), 1e-4)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: trainer(torch.nn.Linear(1, 1)), "must be a torchlean.nn.Module"),
        (lambda: trainer(nn.ReLU()), "no parameters"),
        (lambda: trainer(loss="mse"), "the loss must be"),
        (lambda: trainer(optimizer=optim.Adam), "the optimizer must be"),
        (lambda: trainer(optimizer=optim.Adam(eps=1e-50)), "eps.*rounds to 0"),
        (lambda: trainer(execution="graph"), "execution must be"),
        (lambda: trainer(seed=-1), "seed"),
        (lambda: trainer(accumulate=0), "accumulate"),
        (lambda: trainer(clip_grad_norm=0), "clip_grad_norm"),
        (lambda: trainer(device="banana"), "unknown device banana"),
        (lambda: trainer(device="cuda", profile="blas_cpu"), "runs on cpu, not on cuda"),
        (lambda: trainer().fit(X, Y[1:], steps=1), r"\[22, 4\] and \[21\]"),
        (lambda: trainer().fit(X[:0], Y[:0], steps=1), "at least one"),
        (lambda: trainer().fit(X, Y, steps=1.5), "steps"),
        (lambda: trainer().fit(X, Y, steps=1, batch_size=0), "batch_size"),
        (lambda: trainer().fit(X, Y, steps=1, eval_every=1), "needs validation"),
        (lambda: trainer().fit(X, Y, steps=0, validation=(X, Y[1:])), "equally many"),
        (lambda: trainer().fit(X, Y, steps=1, validation=lambda: 1.0), "dict of numbers"),
        (lambda: trainer().fit(lambda *_: (X, Y, Y), steps=1), "tuple of 3"),
        (lambda: trainer().fit(lambda *_: X, Y, steps=1), "leave y out"),
        (lambda: trainer().step(X[:, 1:], Y), r"\[22, 3\]"),
        (lambda: trainer(Growing(), lambda output: output.sum()).step(X), "make them in __init__"),
        (lambda: trainer().step(X, Y + 1), "range|class"),
        (lambda: trainer(execution="eager").step(X, Y + 1), "range|class"),
        (lambda: trainer(loss=lambda output: output).step(X), "one real number"),
        (lambda: trainer(loss=lambda output: output.sum().item()).step(X), "tensor ops"),
        (
            lambda: trainer(loss=lambda output: tl.tensor(output.detach().numpy().sum())).step(X),
            "does not depend",
        ),
        (lambda: trainer(optimizer=optim.SGD(lambda t: 1.0 - t)).fit(X, Y, steps=3), r"lr\(2\)"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(tl.InputError, match=message):
        call()

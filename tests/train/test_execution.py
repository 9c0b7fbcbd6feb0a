"""A replayed step gives the bits of an eager one, whatever the model or its user does."""

import copy
import itertools
import random
import threading
from types import SimpleNamespace

import numpy as np
import pytest
from training import MODES, X, Y, bits, plain, stateful, trainer

import torchlean as tl
from torchlean import nn, optim
from torchlean.runtime._replay import Replay
from torchlean.train import _runner

OPTIMIZERS = [
    optim.SGD(optim.StepLR(0.1, 2), momentum=0.9, dampening=0.1),
    optim.Adagrad(lr_decay=0.1),
    optim.RMSprop(momentum=0.5, centered=True),
    optim.Adam(amsgrad=True),
    optim.AdamW(optim.WarmupCosineLR(0.1, 2, 4)),
    optim.Adadelta(),
    optim.Muon(orthogonalize=optim.newton_schulz),
    optim.GaLoreSGD(0.1, project=lambda gradient: gradient - gradient.mean(0)),
]


@pytest.mark.parametrize("optimizer", OPTIMIZERS, ids=lambda item: type(item).__name__)
def test_both_modes_give_the_same_bits(optimizer):
    eager, graph = (trainer(optimizer=optimizer, execution=m, clip_grad_norm=0.5) for m in MODES)
    assert eager.fit(X, Y, steps=7, batch_size=8) == graph.fit(X, Y, steps=7, batch_size=8)
    assert bits(eager.model) == bits(graph.model)


def thaw(run):
    for cell in run.model[0]._named_cells().values():
        cell.trainable = True


MEDDLING = {
    "read": lambda run: bits(run.model),
    "assign a weight": lambda run: setattr(run.model[0], "bias", np.ones(6)),
    "scale a weight": lambda run: setattr(run.model[0], "weight", run.model[0].weight / 2),
    "assign a buffer": lambda run: setattr(run.model[1], "running_var", np.ones(6)),
    "draw again": lambda run: run.model.initialize(9),
    "run in training mode": lambda run: run.model(X).tolist(),
    "run in evaluation mode": lambda run: run.model.eval()(X).tolist(),
    "differentiate": lambda run: tl.grad(lambda m: m(X).max())(run.model)["3.weight"].tolist(),
    "trace": lambda run: tl.trace(run.model.eval(), X)(X).tolist(),
    "copy": lambda run: bits(copy.deepcopy(run.model)),
    "another shape": lambda run: run.step(X[:5], Y[:5]),
    "another trainer": lambda run: trainer(run.model, execution=run.execution).step(X, Y),
    "change a setting": lambda run: setattr(run.model[2], "p", run.model[2].p / 2),
    "replace a layer": lambda run: setattr(run.model, "3", nn.Linear(6, 3)),
    "freeze, then thaw": lambda run: (
        run.model[0].freeze() and None if run.steps == 2 else thaw(run)
    ),
    "change the type": lambda run: run.model.to("float64") and None,
}


@pytest.mark.parametrize("name", MEDDLING)
def test_meddling_between_steps(name):
    def story(mode):
        run, told = trainer(execution=mode), []
        for _ in range(2):
            told += [run.step(X, Y), run.step(X, Y)]
            seen = MEDDLING[name](run)
            told.append(None if isinstance(seen, nn.Module) else seen)
        return told, run.step(X, Y), bits(run.model)

    assert story("typed-graph") == story("eager")


def count_calls(monkeypatch, owner, name):
    calls, original = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args: calls.append(1) or original(*args))
    return calls


def test_steps_neither_copy_the_state_nor_compile_again(monkeypatch):
    plans = count_calls(monkeypatch, Replay, "__init__")
    loads, copies = (count_calls(monkeypatch, Replay, name) for name in ("load", "state"))
    run = trainer()
    run.step(X, Y)
    loads.clear()
    run.fit(X, Y, steps=3)
    for _ in range(3):
        run.step(X, Y)
    assert (len(plans), loads, copies) == (1, [], [])
    run.evaluate(X, Y)
    bits(run.model)
    run.step(X, Y)
    assert (len(plans), loads, copies) == (1, [], [1])


def test_ever_new_shapes_stop_being_compiled(monkeypatch):
    monkeypatch.setattr(_runner, "_PLANS", 2)
    run = trainer(nn.Linear(4, 3))
    modes = [run.step(X[:rows], Y[:rows]) and run.execution for rows in (2, 3, 4, 2)]
    assert modes == ["typed-graph", "typed-graph", "eager", "typed-graph"]


def test_the_weights_outlive_the_trainer():
    models = [plain(), plain()]
    for model, mode in zip(models, MODES, strict=True):
        trainer(model, execution=mode).step(X, Y)
    assert bits(models[0]) == bits(models[1]) != bits(plain().initialize(0))


def test_another_thread_may_read_the_weights():
    watched, alone, done = trainer(), trainer(), threading.Event()
    watched.step(X, Y)

    def read():
        while not done.is_set():
            watched.model.state_dict()

    reader = threading.Thread(target=read)
    reader.start()
    try:
        watched.fit(X, Y, steps=200)
    finally:
        done.set()
        reader.join()
    alone.fit(X, Y, steps=201)
    assert bits(watched.model) == bits(alone.model)


SCALE = 1.0


@pytest.mark.parametrize("mode", MODES)
def test_the_loss_sees_present_values_of_what_it_refers_to(mode, monkeypatch):
    # As a target network in Q-learning, which only the loss knows.
    other, offset, settings = SimpleNamespace(net=nn.Linear(1, 1)), 0.0, {"bonus": 0.0}

    def loss(output):
        return 0 * output.sum() + SCALE * other.net.bias.sum() + offset + settings["bonus"]

    run = trainer(plain(), loss, execution=mode)
    assert run.step(X) == 0
    other.net.bias = [2.0]
    assert run.step(X) == 2
    monkeypatch.setitem(globals(), "SCALE", 3.0)
    assert run.step(X) == 6
    offset = 10.0
    assert run.step(X) == 16
    settings["bonus"] = 100.0
    assert run.step(X) == 116


class Moody(nn.Module):
    def __init__(self, factor):
        self.inner, self.factor = stateful(), factor
        self.calls, self.outputs, self.random = 0, [], np.random.default_rng(0)

    def forward(self, x):
        output = self.inner(x)
        return output * self.factor(self, output)


def late_counter(model, _):
    model.calls += 1
    return 1 if model.calls < 4 else 2


MOODS = {
    "a counter that shows late": late_counter,
    "a list": lambda model, output: model.outputs.append(output) or len(model.outputs),
    "its own generator": lambda model, _: model.random.uniform(),
    "a rare draw": lambda *_: 2 if np.random.rand() < 0.5 else 1,
    "Python's generator": lambda *_: random.random(),
    "a branch on a value": lambda _, output: 1 if output.sum() > 0 else 2,
}


@pytest.mark.parametrize("name", MOODS)
def test_python_state_falls_back_to_eager_and_leaves_no_mark(name):
    def story(mode):
        np.random.seed(0)
        random.seed(0)
        run = trainer(Moody(MOODS[name]), execution=mode)
        return run.fit(X, Y, steps=6), bits(run.model), run.execution

    assert story(None) == story("eager")
    with pytest.raises(tl.InputError, match=r'cannot use a typed graph.*execution="eager"'):
        story("typed-graph")


def test_state_that_only_a_second_trace_reveals():
    ticks = itertools.count(1)
    run = trainer(Moody(lambda *_: next(ticks)))
    run.step(X, Y)
    assert run.execution == "eager"


class Weighted:
    weight = 1.0

    def __call__(self, output):
        return 0 * output.sum() + self.weight


def test_a_callable_object_as_the_loss_and_a_graph_as_a_layer():
    loss, model = Weighted(), Moody(lambda model, output: model.graph(output))
    model.graph = tl.trace(nn.Tanh(), X[:, :3])
    run = trainer(model, loss, execution="typed-graph")
    assert run.step(X) == 1
    loss.weight = 2.0
    assert run.step(X) == 2

import itertools
import re

import numpy as np
import pytest
import torch
from op_cases import OP_CASES
from sklearn.datasets import load_digits
from torch.nn import functional

import torchlean as tl
from torchlean import nn, optim
from torchlean.ops._op import OPS
from torchlean.runtime._trees import leaves
from torchlean.train._interval_pass import IntervalPass

RANDOM = np.random.default_rng(0)
X = np.float32(RANDOM.uniform(0, 1, (5, 4)))
Y = np.array([0, 2, 1, 1, 0])


def mlp():
    return nn.Sequential(nn.Linear(4, 6), nn.ReLU(), nn.Linear(6, 3)).initialize(0)


def test_a_detached_input_still_moves_within_its_box():
    model, loss, x, y = mlp(), tl.IntervalLoss(0.2), tl.tensor(X), tl.tensor(Y)
    assert loss(lambda v: model(v.detach()), x, y, 0).item() == loss(model, x, y, 0).item()


def test_loss_and_gradient_match_the_textbook_in_pytorch():
    model = mlp()
    loss = tl.IntervalLoss(0.2, clip=(0, 1), clean_weight=0.25)
    value, gradient = tl.value_and_grad(lambda m: loss(m, tl.tensor(X), tl.tensor(Y), 0))(model)

    state = {k: torch.tensor(v.numpy(), requires_grad=True) for k, v in model.state_dict().items()}
    w1, b1, w2, b2 = state.values()
    x, y = torch.tensor(X), torch.tensor(Y)
    low, high = (x - 0.2).clamp(0, 1), (x + 0.2).clamp(0, 1)
    up, down = w1.clamp(min=0).T, w1.clamp(max=0).T
    low, high = (low @ up + high @ down + b1).relu(), (high @ up + low @ down + b1).relu()
    rows = w2 - w2[y][:, None]
    worst = torch.where(rows > 0, rows * high[:, None], rows * low[:, None]).sum(2)
    clean = functional.cross_entropy((x @ w1.T + b1).relu() @ w2.T + b2, y)
    expected = 0.75 * functional.cross_entropy(worst + b2 - b2[y][:, None], y) + 0.25 * clean
    expected.backward()
    assert float(value) == pytest.approx(expected.item(), rel=1e-5)
    for name, parameter in state.items():
        np.testing.assert_allclose(gradient[name], parameter.grad, atol=1e-5)


class Own(nn.Module):
    def __init__(self, function):
        self.function, self.inner = function, nn.Linear(4, 4)
        self.weight = nn.Parameter(np.float32(RANDOM.normal(size=(4, 3))))

    def forward(self, x):
        return 0.5 - self.function(self.inner(x), x) @ self.weight


def image(*layers):
    return nn.Sequential(nn.Unflatten(1, (1, 2, 2)), *layers, nn.Flatten())


MODELS = {
    "sigmoid and tanh": nn.Sequential(nn.Linear(4, 5), nn.Sigmoid(), nn.Linear(5, 3), nn.Tanh()),
    "conv and max pool": image(nn.Conv2d(1, 3, 2, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
    "transposed conv and average": image(nn.ConvTranspose2d(1, 3, 2), nn.AvgPool2d(3)),
    "residual": Own(lambda h, x: h.relu() - x / np.float32([2, -1, 3, -4])),
    "layout": Own(lambda h, x: tl.cat([h[:, [3, 0]], -x.T[::2].T], 1)),
    "a curve with a turn": Own(lambda h, x: nn.gelu(3 * h)),
    "product": Own(lambda h, x: h * x),
    "maximum": Own(lambda h, x: h.maximum(0.1 * h) + x.mean(1, True)),
    "constant mask": Own(lambda h, x: h.where(np.arange(4) < 2, x)),
    "log softmax": nn.Sequential(mlp(), nn.LogSoftmax(1)),
    "waves": Own(lambda h, x: (4 * h).sin() + x.cos()),
    "quotient": Own(lambda h, x: x / (h.square() + 0.5)),
    "a choice made from the input": Own(lambda h, x: h.where(h > x, -2 * x)),
    "clamps": Own(lambda h, x: h.clamp(-0.2, 0.3) + x.minimum(0.5) - h.abs()),
    "slopes of every sign": Own(lambda h, x: nn.functional.prelu(h, [-1, 0.2, 1, 3])),
    "self-normalizing": Own(lambda h, x: nn.functional.selu(3 * h) + nn.functional.elu(h, -2)),
    "hard and smooth gates": Own(lambda h, x: nn.functional.hardswish(4 * h) + nn.Mish()(h)),
    "layer norm": nn.Sequential(nn.LayerNorm(4, eps=0.1), mlp()),
    "softmax": nn.Sequential(mlp(), nn.Softmax(1)),
    "batch norm in evaluation": nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), mlp()).eval(),
    "rows of several tokens": Own(
        lambda h, x: (h.reshape(-1, 2).relu() @ np.float32([[1, -2], [3, 1]])).reshape(-1, 4)
    ),
    "attention": Own(
        lambda h, x: nn.scaled_dot_product_attention(
            *(item.reshape(-1, 2, 2) for item in (h, x, h)), is_causal=True
        ).flatten(1)
    ),
}


BOUNDS = pytest.mark.parametrize("bound", [IntervalPass.margins, IntervalPass.linear_margins])
# Statistics over the batch are held fixed on purpose.
FLOAT_CASES = [
    name
    for name, case in OP_CASES.items()
    if case.inputs[0].dtype.kind == "f" and name != "normalize channels"
]
METHODS = ["ibp", "crown-ibp", "sabr"]


def margins(model, radius, bound=IntervalPass.margins):
    x, chosen = tl.tensor(X), tl.tensor(np.eye(3, dtype=np.float32)[Y])
    return bound(IntervalPass(model, x), x - radius, x + radius, chosen).numpy()


def reached(model, radius):
    """The largest margins on a grid over the box."""
    grid = np.float32(list(itertools.product([-radius, 0, radius], repeat=4)))
    scores = model((X + grid[:, None]).reshape(-1, 4)).numpy().reshape(len(grid), 5, 3)
    return (scores - scores[:, range(5), Y][..., None]).max(0)


@BOUNDS
@pytest.mark.parametrize("name", MODELS)
def test_margins_hold_over_the_box_and_are_exact_at_a_point(name, bound):
    model = MODELS[name].initialize(1)
    np.testing.assert_allclose(margins(model, 0.0, bound), reached(model, 0.0), atol=1e-5)
    for radius in (0.02, 0.3):
        assert (margins(model, radius, bound) >= reached(model, radius) - 1e-5).all()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", MODELS)
def test_gradients_are_finite_from_radius_zero_on(name, method):
    loss = tl.IntervalLoss(0.1, warmup=1, method=method, attack_steps=1)
    for step in (0, 1):
        gradient = tl.grad(loss)(MODELS[name].initialize(1), X, Y, step)
        assert all(np.isfinite(item).all() for item in gradient.values())


@BOUNDS
@pytest.mark.parametrize("name", FLOAT_CASES)
def test_every_op_is_bounded_truly_or_refused_by_name(name, bound):
    case, random = OP_CASES[name], np.random.default_rng(0)
    x, *others = map(tl.tensor, case.inputs)

    def model(row):
        outputs = leaves(case.ours(row.reshape(x.shape), *others))
        flat = tl.cat([item.real.to(x.dtype).flatten() for item in outputs])
        return tl.cat([tl.zeros(1), flat[:: 1 + len(flat) // 12]]).unsqueeze(0)

    row = x.reshape(1, -1)
    radius, run = 0.1 * row.abs().clamp(max=1), IntervalPass(model, row)
    chosen = (tl.arange(run.output.shape[1]) == 0).to(x.dtype).unsqueeze(0)
    try:
        found = bound(run, row - radius, row + radius, chosen).numpy()
    except tl.InputError as error:
        op = OPS[re.findall(r"through (\w+) is not supported", str(error))[0]]
        assert (op.curve_for({}), op.factors) == (None, 0)
        return
    for _ in range(8):
        scores = model(row + radius * np.float32(random.uniform(-2, 2, row.shape).clip(-1, 1)))
        assert (found >= scores.numpy() - 1e-4 * (1 + np.abs(scores.numpy()))).all()


def test_linear_bounds_see_what_intervals_lose():
    model = nn.Sequential(nn.Linear(4, 8), nn.Linear(8, 4), image(nn.Conv2d(1, 3, 2))).initialize(0)
    exact = reached(model, 0.3)
    np.testing.assert_allclose(margins(model, 0.3, IntervalPass.linear_margins), exact, atol=1e-5)
    assert margins(model, 0.3).sum() > exact.sum() + 1


def textbook(state, x, y, eps, method):
    """Dense, BatchNorm with the batch's statistics, ReLU, dense."""
    w1, b1, gamma, beta, w2, b2 = state
    clean = x @ w1.T + b1
    scale = gamma / (clean.var(0, correction=0) + 1e-5).sqrt()
    weight, bias = w1 * scale[:, None], (b1 - clean.mean(0)) * scale + beta
    low, high = (x @ weight.T + bias + side * eps * weight.abs().sum(1) for side in (-1, 1))
    low, high, rows = low[:, None], high[:, None], w2 - w2[y][:, None]
    if method == "ibp":
        worst = (rows * torch.where(rows > 0, high, low).relu()).sum(2)
    else:
        chord = (high.relu() - low.relu()) / (high - low)
        moved = rows * torch.where(rows > 0, chord, (high > -low).float())
        worst = (rows.relu() * chord * (-low).relu()).sum(2) + moved @ bias
        worst = worst + (moved @ weight * x[:, None]).sum(2) + eps * (moved @ weight).abs().sum(2)
    return functional.cross_entropy(worst + b2 - b2[y][:, None], y)


@pytest.mark.parametrize("method", ["ibp", "crown-ibp"])
def test_batch_norm_matches_the_textbook_in_pytorch(method):
    model = nn.Sequential(nn.Linear(4, 6), nn.BatchNorm1d(6), nn.ReLU(), nn.Linear(6, 3))
    state = [torch.tensor(p.numpy(), requires_grad=True) for p in model.initialize(0).parameters()]
    value, gradient = tl.value_and_grad(tl.IntervalLoss(0.1, method=method))(model, X, Y, 0)
    expected = textbook(state, torch.tensor(X), torch.tensor(Y), 0.1, method)
    expected.backward()
    assert float(value) == pytest.approx(expected.item(), rel=1e-5)
    for found, parameter in zip(gradient.values(), state, strict=True):
        np.testing.assert_allclose(found, parameter.grad, atol=2e-5)
    assert model[1].num_batches_tracked.item() == 1


def test_the_small_box_lies_between_an_attack_and_the_whole_box():
    def loss(model, **options):
        return float(tl.IntervalLoss(0.3, clip=(0, 1), **options)(model, X, Y, 0))

    model = mlp()
    clean, whole = float(nn.cross_entropy(model(X), Y)), loss(model)
    shares = [loss(model, method="sabr", box_share=share) for share in (0, 0.4)]
    assert clean + 0.1 < shares[0] < shares[1] < whole
    assert loss(model, method="sabr", box_share=1) == pytest.approx(whole, rel=1e-5)
    # With two classes and no activation, the attack finds the worst corner.
    line = nn.Linear(4, 2).initialize(0)
    found = (tl.IntervalLoss(0.3, method=method)(line, X, Y % 2, 0) for method in ("sabr", "ibp"))
    np.testing.assert_allclose(*found, rtol=1e-5)


@pytest.mark.parametrize("library", [nn, torch.nn])
def test_the_first_weights_keep_intervals_narrow(library):
    layers = [item for _ in range(6) for item in (library.Linear(200, 200), library.ReLU())]
    model = library.Sequential(*layers, library.Linear(200, 3))
    assert tl.IntervalLoss.initialize(model, seed=1) is model
    *hidden, last = (np.abs(w.tolist()).sum(1).mean() for w in list(model.parameters())[::2])
    np.testing.assert_allclose(hidden, 2, rtol=0.03)
    assert last > 5


@pytest.mark.parametrize("model", [nn.Linear(4, 3), Own(lambda h, x: x)])
def test_folding_makes_a_linear_model_exact(model):
    np.testing.assert_allclose(margins(model, 0.3), reached(model, 0.3), atol=1e-5)


@pytest.mark.parametrize("name", [name for name, op in OPS.items() if op.pointwise])
def test_a_stated_direction_is_true(name):
    op, random = OPS[name], np.random.default_rng(0)
    attributes = {"alpha": 1.0, "approximate": "none", "to": "float64"}
    for position in range(op.arity[0]):
        if direction := op.direction(position, attributes):
            before = list(np.float32(random.normal(size=(op.arity[0], 200))))
            before[0] = before[0] > 0 if op.takes == "b" else before[0]
            after = [x + 0.1 if at == position else x for at, x in enumerate(before)]
            change = op.evaluate(after, attributes) - op.evaluate(before, attributes)
            assert (direction * change >= 0).all()
            assert change.any()


def test_the_schedule():
    model, loss = mlp(), tl.IntervalLoss(0.4, warmup=2, ramp=4)
    traced = tl.trace(lambda step: loss(model, X, Y, step), tl.tensor(0))
    for step, radius in enumerate([0, 0, 0.1, 0.2, 0.3, 0.4, 0.4]):
        expected = tl.IntervalLoss(radius)(model, X, Y, 0)
        assert float(traced(step)) == pytest.approx(float(expected), rel=1e-5)
    assert float(traced(0)) == pytest.approx(float(nn.cross_entropy(model(X), Y)), rel=1e-5)


@pytest.mark.parametrize("method", METHODS)
def test_both_modes_give_the_same_bits_with_dropout_and_batch_norm(method):
    losses = []
    for execution in ("eager", "typed-graph"):
        hidden = nn.Conv2d(1, 6, 2), nn.BatchNorm2d(6), nn.ReLU(), nn.Dropout(0.3)
        model = nn.Sequential(image(*hidden), nn.Linear(6, 3))
        loss = tl.IntervalLoss(0.1, clip=(0, 1), ramp=3, method=method, attack_steps=2)
        trainer = tl.Trainer(model, loss, optim.Adam(lr=0.01), execution=execution)
        losses.append([trainer.step(X, Y) for _ in range(5)])
    assert losses[0] == losses[1]


def test_it_trains_a_model_that_certifies():
    x, y = load_digits(return_X_y=True)
    x, certified = np.float32(x / 16), []
    for loss in (nn.cross_entropy, tl.IntervalLoss(0.1, clip=(0, 1), ramp=300)):
        model = nn.Sequential(nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 10))
        tl.Trainer(model, loss, optim.Adam(lr=0.01)).fit(x[50:], y[50:], steps=800, batch_size=64)
        found = tl.certify(model, x[:50], y[:50], 0.1, clip=(0, 1), workers=1)
        certified.append(found.certified_accuracy)
    assert certified[1] > certified[0] + 0.15


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"eps": -0.1}, "negative"),
        ({"eps": np.nan}, "finite"),
        ({"eps": [0.1] * 3}, "does not fit"),
        ({"clip": (1, 0)}, "swapped"),
        ({"warmup": -1}, "warmup"),
        ({"ramp": 0.5}, "ramp"),
        ({"clean_weight": 2}, "from 0 to 1"),
        ({"method": "crown"}, "crown-ibp"),
        ({"box_share": 1.5}, "box_share"),
        ({"attack_steps": 0}, "attack_steps"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(tl.InputError, match=message):
        tl.IntervalLoss(**{"eps": 0.1} | options)(mlp(), X, Y, 0)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (Own(lambda h, x: tl.custom("twice", lambda v: 2 * v)(h)), "through custom"),
        (Own(lambda h, x: h.gather(1, x.argmax(1, True)) + x), "through argmax"),
        (nn.Flatten(0), "shape"),
    ],
)
def test_models_that_it_cannot_follow(model, message):
    with pytest.raises(tl.InputError, match=message):
        tl.IntervalLoss(0.1)(model, X, Y, 0)

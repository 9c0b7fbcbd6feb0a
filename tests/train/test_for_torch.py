"""IntervalLoss in a PyTorch loop, against our own twin and against PyTorch's plain step."""

import copy

import numpy as np
import pytest
import torch
from torch.nn import functional

import torchlean as tl
from torchlean import nn

X = torch.rand(10, 1, 4, 4, generator=torch.Generator().manual_seed(0))
Y = torch.arange(10) % 3


def network(library=torch.nn, momentum=0.1, dropout=0.0):
    torch.manual_seed(0)
    return library.Sequential(
        *(library.Conv2d(1, 2, 2, stride=2), library.BatchNorm2d(2, momentum=momentum)),
        *(library.ReLU(), library.Flatten(), library.Dropout(dropout), library.Linear(8, 3)),
    )


def assert_same_state(found, expected):
    torch.testing.assert_close(found.state_dict(), expected.state_dict())
    gradients = ([item.grad for item in module.parameters()] for module in (found, expected))
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize("method", ["ibp", "crown-ibp", "sabr"])
def test_each_call_is_a_step_of_the_twins_ramp(method):
    loss = tl.IntervalLoss(0.1, clip=(0, 1), ramp=3, method=method, attack_steps=2)
    module, twin = network(), network(nn)
    tl.copy_weights(module, twin)
    step_loss = loss.for_torch(module)
    for step in range(2):
        module.zero_grad()
        (2 * (found := step_loss(X, Y))).backward()
        value, gradients = tl.value_and_grad(loss)(twin, X.numpy(), Y.numpy(), step)
        assert found.item() == pytest.approx(value.item(), rel=1e-5)
        for name, parameter in module.named_parameters():
            np.testing.assert_allclose(parameter.grad / 2, gradients[name], atol=1e-5)
    for name, value in module.state_dict().items():
        np.testing.assert_allclose(value, twin.state_dict()[name], atol=1e-6)


@pytest.mark.parametrize("momentum", [0.3, None])
def test_at_radius_zero_a_loop_is_pytorchs_own(momentum):
    """With dropout's masks, a smaller last batch, and a switch to evaluation."""
    ours, theirs = (network(momentum=momentum, dropout=0.5) for _ in range(2))
    losses = {
        ours: tl.IntervalLoss(0).for_torch(ours),
        theirs: lambda x, y: functional.cross_entropy(theirs(x), y),
    }
    for module, loss in losses.items():
        torch.manual_seed(1)
        optimizer = torch.optim.SGD(module.parameters(), lr=0.1)
        for at, (x, y) in enumerate([*zip(X.split(4), Y.split(4), strict=True), (X[:4], Y[:4])]):
            module.train(at < 3)
            optimizer.zero_grad()
            loss(x, y).backward()
            optimizer.step()
    assert_same_state(ours, theirs)
    assert ours[1].num_batches_tracked == 3


def test_it_adds_to_other_losses_and_respects_what_is_frozen_or_unused():
    module = network()
    module[0].requires_grad_(False)
    module.unused = torch.nn.Parameter(torch.ones(1))
    theirs, x = copy.deepcopy(module), X.clone().requires_grad_()
    step_loss = tl.IntervalLoss(0).for_torch(module)
    (functional.cross_entropy(module(x), Y) + step_loss(x, Y)).backward()
    expected = X.clone().requires_grad_()
    sum(functional.cross_entropy(theirs(expected), Y) for _ in range(2)).backward()
    assert_same_state(module, theirs)
    torch.testing.assert_close(x.grad, expected.grad)


def test_steps_can_be_set_and_no_gradient_is_needed():
    module = network().eval()
    step_loss = tl.IntervalLoss(0.3, warmup=5).for_torch(module)
    with torch.no_grad():
        before = step_loss(X, Y)
        step_loss.steps = 5
        assert step_loss(X, Y) > before + 0.1
    assert (step_loss.steps, before.requires_grad) == (6, False)


def test_what_it_refuses():
    with pytest.raises(tl.InputError, match=r"takes a torch\.nn\.Module"):
        tl.IntervalLoss(0.1).for_torch(network(nn))
    module = network()
    step_loss = tl.IntervalLoss(0.1).for_torch(module)
    for x, y, message in [
        (X.long(), Y, "floats"),
        (X[:, :, :2], Y, "fails on shape"),
        (X, Y[:5], "one class number"),
        (X, Y + 1, "out of range"),
    ]:
        with pytest.raises(tl.InputError, match=message):
            step_loss(x, y)
    assert step_loss.steps == 0
    assert_same_state(module, network())


def test_weights_go_both_ways():
    theirs, ours, back = network(), network(nn), network().double()
    theirs(X)
    tl.copy_weights(theirs, ours)
    np.testing.assert_allclose(ours.eval()(X), theirs.eval()(X).detach(), atol=1e-6)
    back[0].reset_parameters()
    tl.copy_weights(ours, back)
    torch.testing.assert_close(back.float().state_dict(), theirs.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("library", [nn, torch.nn])
def test_weights_that_do_not_fit_change_nothing(library):
    source, target = network(nn).initialize(5), network(library)
    target[5] = library.Linear(8, 4)
    before = target[0].weight.tolist()
    with pytest.raises(tl.InputError, match=r"'5\.(weight|bias)' has shape"):
        tl.copy_weights(source, target)
    with pytest.raises(tl.InputError, match="missing"):
        tl.copy_weights(source[:1], target)
    assert target[0].weight.tolist() == before
    tl.copy_weights(source[:1], target, strict=False)
    assert target[0].weight.tolist() == source[0].weight.tolist()

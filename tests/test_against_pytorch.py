"""Every op and layer, in value and gradient, on every provider and in both modes."""

import copy

import numpy as np
import pytest
import torch
from layer_cases import LAYER_CASES
from op_cases import OP_CASES

import torchlean as tl
from torchlean.backends._profile import use
from torchlean.ops._builder import GraphBuilder, Symbol
from torchlean.ops._execute import run_nodes
from torchlean.ops._op import OPS
from torchlean.runtime._replay import Replay
from torchlean.runtime._trees import leaves

CASES = OP_CASES | LAYER_CASES
PROFILES = [
    "checked_cpu",
    "blas_cpu",
    "aten_cpu",
    pytest.param("checked_cuda", marks=pytest.mark.gpu),
]


def flat(outputs):
    if isinstance(outputs, tuple | list):
        return [item for part in outputs for item in flat(part)]
    return [] if outputs is None else [outputs]


def weights(output):
    return np.cos(np.arange(np.prod(output.shape)) + 1, dtype=np.float32).reshape(output.shape)


def is_float(array):
    return array.dtype.kind in "fc"


def their_results(case):
    """The outputs, then the gradients of a weighted sum of them: inputs, then parameters."""
    function = copy.deepcopy(case.theirs)
    inputs = [torch.tensor(item, requires_grad=is_float(item)) for item in case.inputs]
    outputs = flat(function(*inputs))
    loss = sum((out * torch.tensor(weights(out))).sum() for out in outputs)
    wanted = [item for item in inputs if item.requires_grad]
    if isinstance(function, torch.nn.Module):
        wanted += [function.get_parameter(name) for name, _ in case.ours.named_parameters()]
    gradients = torch.autograd.grad(loss, wanted, materialize_grads=True)
    return [item.detach().resolve_conj().numpy() for item in (*outputs, *gradients)]


def with_gradients(case):
    function = copy.deepcopy(case.ours)
    modules = [function] if isinstance(function, tl.nn.Module) else []
    if isinstance(case.theirs, torch.nn.Module):
        function.load_state_dict(case.theirs.state_dict())

    def loss(*arguments):
        outputs = flat(function(*arguments[: len(case.inputs)]))
        return sum((out * weights(out)).sum() for out in outputs), outputs

    def results(*inputs):
        places = [at for at, item in enumerate((*inputs, *modules)) if is_variable(item)]
        (_, outputs), gradients = tl.value_and_grad(loss, places, has_aux=True)(*inputs, *modules)
        return leaves([outputs, gradients])

    return results


def is_variable(item):
    return isinstance(item, tl.nn.Module) or is_float(item)


def our_results(case, mode):
    function, inputs = with_gradients(case), [tl.tensor(item) for item in case.inputs]
    if mode == "typed-graph":
        function = Replay(tl.trace(function, *inputs)).run
    return [item.numpy() for item in function(*inputs)]


@pytest.mark.parametrize("mode", ["eager", "typed-graph"])
@pytest.mark.parametrize("profile", PROFILES)
@pytest.mark.parametrize("name", CASES)
def test_values_and_gradients(name, profile, mode):
    case = CASES[name]
    with use(profile):
        found = our_results(case, mode)
    for ours, theirs in zip(found, their_results(case), strict=True):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        scale = max(1.0, float(np.abs(theirs).mean()))
        np.testing.assert_allclose(ours, theirs, case.tolerance, case.tolerance * scale)


@pytest.mark.parametrize("mode", ["eager", "typed-graph"])
@pytest.mark.parametrize("name", CASES)
def test_the_reference_provider_gives_the_bits_of_the_plain_meaning(name, mode):
    case = CASES[name]
    expected = run_nodes(tl.trace(with_gradients(case), *case.inputs), case.inputs)
    for ours, plain in zip(our_results(case, mode), expected, strict=True):
        assert ours.tobytes() == plain.tobytes()


@pytest.mark.parametrize("name", OP_CASES)
def test_second_derivatives(name):
    case = OP_CASES[name]
    inputs = [item.astype(np.promote_types(item.dtype, float)) for item in case.inputs]
    inputs = [new if is_float(old) else old for new, old in zip(inputs, case.inputs, strict=True)]

    def loss(function, make):
        def of_first(x):
            outputs = flat(function(x, *map(make, inputs[1:])))
            return sum((out * out * make(weights(out))).sum() for out in outputs)

        return of_first

    direction = weights(inputs[0]).astype(inputs[0].dtype)
    (ours,) = tl.hvp(loss(case.ours, tl.tensor), (inputs[0],), (direction,))
    _, theirs = torch.autograd.functional.vhp(
        loss(case.theirs, torch.tensor), torch.tensor(inputs[0]), torch.tensor(direction)
    )
    np.testing.assert_allclose(ours, theirs.resolve_conj(), 1e-5, 1e-5)


def test_every_op_has_a_sample():
    seen = set()

    def visit(graph):
        for node in graph.nodes:
            if node.inputs and node.op not in seen:
                seen.add(node.op)
                builder = GraphBuilder()
                parents = [graph.nodes[index] for index in node.inputs]
                blanks = [Symbol(builder, builder.input(p.shape, "", p.dtype)) for p in parents]
                OPS[node.op].expand(blanks, node.attributes)
                visit(builder)

    for case in OP_CASES.values():
        visit(tl.trace(case.ours, *case.inputs))
        visit(tl.trace(with_gradients(case), *case.inputs))
    assert seen == set(OPS)

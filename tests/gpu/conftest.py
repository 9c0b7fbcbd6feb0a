import pytest

import torchlean as tl


@pytest.fixture(params=[pytest.param("card", marks=pytest.mark.gpu), "stand-in"])
def cuda(request, pretend_cuda):
    """Each test runs on a card, and with PyTorch's CPU device in the card's place."""
    if request.param == "stand-in":
        pretend_cuda("cpu")


@pytest.fixture
def deterministic():
    before = tl.backends.is_deterministic()
    tl.backends.set_deterministic(True)
    yield
    tl.backends.set_deterministic(before)

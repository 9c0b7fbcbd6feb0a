import pytest

import torchlean as tl


@pytest.fixture
def deterministic():
    before = tl.backends.is_deterministic()
    tl.backends.set_deterministic(True)
    yield
    tl.backends.set_deterministic(before)

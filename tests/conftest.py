import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.register_profile(
    "long", settings.get_profile("seeded"), derandomize=False, max_examples=3000
)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "seeded"))


@pytest.fixture(scope="session")
def data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the benchmark files in ../shared/data")
    return folder


@pytest.fixture
def impatient(monkeypatch):
    """Give up at once where a proof is out of reach."""
    monkeypatch.setattr("torchlean.search._solver._HOPELESS_SECONDS", 0)
    monkeypatch.setattr("torchlean.search._solver._ROBUST_SECONDS", 0)

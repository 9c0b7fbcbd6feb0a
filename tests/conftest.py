import contextlib
import fcntl
import gc
import os
import shutil
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import torchlean as tl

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


@pytest.fixture(scope="session", autouse=True)
def _kernel_cache(tmp_path_factory):
    os.environ["TORCHLEAN_CACHE_DIR"] = str(tmp_path_factory.mktemp("kernels"))


def pytest_addoption(parser):
    parser.addoption(
        "--require-gpu", action="store_true", help="fail, not skip, what needs a missing GPU"
    )
    parser.addoption(
        "--require-lean", action="store_true", help="fail, not skip, what needs a missing lake"
    )
    parser.addoption("--redraw", action="store_true", help="renew the manual's pictures")


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: needs a real CUDA card")
    config.addinivalue_line("markers", "slow: takes minutes, and runs only with `-m slow`")


def pytest_collection_finish():
    gc.freeze()  # or every full collection would walk PyTorch and thousands of tests


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        try:
            with tl.backends.use("cuda"):
                return
        except tl.InputError as error:
            reason = str(error)
        if item.config.getoption("--require-gpu"):
            pytest.fail(reason, pytrace=False)
        pytest.skip(reason)


@pytest.fixture
def pretend_cuda(monkeypatch):
    """Call it with one of PyTorch's devices, on which all that asks for "cuda" will then run."""
    import host_cuda
    import torch

    from torchlean.backends._route import route_of

    def pretend(stand_in):
        def open_device(name):
            return torch.device(stand_in if name == "cuda" else name)

        monkeypatch.setattr("torchlean.backends._aten._device.open_device", open_device)
        monkeypatch.setattr("torchlean.backends._generated._driver.launch", host_cuda.launch)
        monkeypatch.setattr("torchlean.runtime._scalar._kernels._KNOWN", {})
        route_of.cache_clear()

    yield pretend
    route_of.cache_clear()


@pytest.fixture(params=[pytest.param("card", marks=pytest.mark.gpu), "stand-in"])
def cuda(request, pretend_cuda):
    """Each test runs on a card, and with the CPU in the card's place."""
    if request.param == "stand-in":
        pretend_cuda("cpu")


@pytest.fixture(scope="session")
def lean_cache(request, tmp_path_factory):
    """A cache that holds the Lean checker. Of several workers, one builds it."""
    from torchlean.lean._executable import executable, find_lake

    if not shutil.which("lake"):
        give_up = pytest.fail if request.config.getoption("--require-lean") else pytest.skip
        give_up("the Lean tests need `lake` on the PATH")
    own = tmp_path_factory.getbasetemp()
    folder = own.parent if hasattr(request.config, "workerinput") else own
    with (folder / "lean.lock").open("w") as lock, pytest.MonkeyPatch.context() as patch:
        fcntl.flock(lock, fcntl.LOCK_EX)
        patch.setenv("TORCHLEAN_CACHE_DIR", str(folder))
        executable(find_lake())
    return folder


@pytest.fixture
def lean(lean_cache, monkeypatch):
    monkeypatch.setenv("TORCHLEAN_CACHE_DIR", str(lean_cache))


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


@pytest.fixture
def busy_workers(monkeypatch):
    """Workers start at once, are waited for, and get a share of even a small job."""
    from torchlean._pool import WorkerPool

    ready = WorkerPool._ready_workers

    def patient(pool):
        ready(pool)
        return [worker for worker in pool._workers or [] if not worker._started.exception()]

    monkeypatch.setattr("torchlean._pool._SOLO_SECONDS", 0)
    monkeypatch.setattr("torchlean._pool._MOST_PORTIONS", 10**6)
    monkeypatch.setattr(WorkerPool, "_ready_workers", patient)


@pytest.fixture(scope="session")
def prepared_folder(tmp_path_factory):
    from workspace import prepare_data

    with contextlib.chdir(folder := tmp_path_factory.mktemp("workspace")):
        prepare_data()
    return folder


@pytest.fixture
def workspace(prepared_folder, monkeypatch):
    """The current folder holds data for every example."""
    monkeypatch.chdir(prepared_folder)


@pytest.fixture
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

"""A full disk, or a kill, leaves the old file whole."""

import resource
import signal
import subprocess
import sys

import pytest
import stored

import torchlean as tl

OLD = b"the old file"


def copy_of(name):
    return lambda path: tl.save(tl.load(stored.FIRST / name), path)


WRITERS = {
    **{name: copy_of(name) for name in ("dense.cert", "dense.ranges", "dense.vnnlib")},
    **{f"m.{kind}": copy_of("dense.graph") for kind in ("graph", "onnx", "onnx.gz", "py")},
    "run.safetensors": lambda path: stored.trainer().save(path),
    "weights.safetensors": lambda path: tl.save_weights(stored.trainer().model, path),
    "log.json": lambda path: tl.TrainLog().save(path),
    "view.html": lambda path: tl.views.float_bits(0.1).save(path),
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_full_disk(tmp_path, name):
    (path := tmp_path / name).write_bytes(OLD)
    path.chmod(0o600)
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(tl.InputError, match="cannot be written: File too large"):  # noqa: PT012
        resource.setrlimit(resource.RLIMIT_FSIZE, (50, before[1]))
        try:
            WRITERS[name](path)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert [(item, item.read_bytes()) for item in tmp_path.iterdir()] == [(path, OLD)]
    WRITERS[name](path)
    assert path.read_bytes() != OLD
    assert path.stat().st_mode & 0o777 == 0o600


def test_a_kill_in_mid_write(tmp_path):
    (path := tmp_path / "m.graph").write_bytes(OLD)
    script = """
import resource, signal, sys, torchlean as tl
graph, save = tl.load(sys.argv[1]), tl.save
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (50, 50))
save(graph, sys.argv[2])
"""
    command = [sys.executable, "-B", "-c", script, stored.FIRST / "dense.graph", path]
    assert subprocess.run(command, check=False).returncode == -signal.SIGXFSZ
    assert path.read_bytes() == OLD
    assert [item.stat().st_size for item in tmp_path.glob(".*.partial")] == [50]

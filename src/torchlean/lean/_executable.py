"""Building the Lean checker, with its proofs, on first use; and running it."""

import hashlib
import shutil
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

from torchlean._errors import InputError
from torchlean._files import cache_folder, make_folder
from torchlean._meter import SECONDS_BETWEEN_READINGS, count_process, tick

_ANSWERS = {(0, b"accepted"): True, (2, b"rejected"): False}


def sources() -> Path:
    """A wheel holds a copy of the package, and a checkout the original."""
    here = Path(__file__).parent
    return here / "package" if (here / "package").is_dir() else here.parents[2] / "lean"


def _files() -> dict[Path, bytes]:
    names = (path.relative_to(sources()) for path in sorted(sources().rglob("*")) if path.is_file())
    return {name: (sources() / name).read_bytes() for name in names if ".lake" not in name.parts}


def find_lake() -> Path:
    lake = shutil.which("lake")
    if lake is None:
        raise InputError(
            "the Lean checker needs `lake` on the PATH; install Lean 4.33 with elan, "
            "or with `micromamba install -c conda-forge lean4=4.33`"
        )
    return Path(lake).absolute()


def executable(lake: Path) -> Path:
    """It enters the cache only once its proofs have been built too."""
    files = _files()
    key = hashlib.sha256(repr((lake.resolve(), files)).encode()).hexdigest()
    try:
        target = cache_folder("lean-1") / key
    except RuntimeError:
        raise InputError("there is no home folder to build in; set TORCHLEAN_CACHE_DIR") from None
    if target.is_file():
        return target
    make_folder(target.parent)
    try:
        with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
            for name, text in files.items():
                Path(scratch, name).parent.mkdir(exist_ok=True)
                Path(scratch, name).write_bytes(text)
            built = _run([lake, "build"], b"", scratch)
            if built.returncode:
                raise InputError(f"the Lean checker did not build (Lean 4.33): {_cause(built)}")
            Path(scratch, ".lake/build/bin/check").replace(target)
    except OSError as error:
        raise InputError(f"{target.parent}: cannot be built in: {error.strerror}") from None
    return target


def accepts(checker: Path, problem: bytes) -> bool:
    try:
        ran = _run([checker], problem)
    except OSError as error:
        raise InputError(f"{checker}: cannot be run: {error.strerror}; delete it") from None
    answer = _ANSWERS.get((ran.returncode, ran.stdout.strip()))
    if answer is None:
        raise InputError(f"{checker}: it failed: {_cause(ran)}")
    return answer


def _run(
    command: list[Path | str], given: bytes, folder: str | None = None
) -> subprocess.CompletedProcess[bytes]:
    """As `subprocess.run`, within the job's limits."""
    pipe = subprocess.PIPE
    with tempfile.TemporaryFile() as source:
        source.write(given)
        source.seek(0)
        with subprocess.Popen(command, stdin=source, stdout=pipe, stderr=pipe, cwd=folder) as child:
            count_process(child.pid)
            try:
                while True:
                    tick()
                    with suppress(subprocess.TimeoutExpired):
                        printed = child.communicate(timeout=SECONDS_BETWEEN_READINGS)
                        return subprocess.CompletedProcess(command, child.returncode, *printed)
            finally:
                child.kill()


def _cause(ran: subprocess.CompletedProcess[bytes]) -> str:
    lines = (ran.stdout + ran.stderr).decode(errors="replace").splitlines()
    errors = [line for line in lines if line.startswith("error")] or lines
    return errors[0] if errors else f"exit status {ran.returncode}"

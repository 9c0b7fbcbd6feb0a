"""Building the Lean checker, with its proofs, on first use; and running it."""

import hashlib
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

from torchlean._errors import InputError
from torchlean._files import cache_folder, make_folder
from torchlean._meter import SECONDS_BETWEEN_READINGS, count_process, tick
from torchlean._progress import progress_line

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


def accepts(checker: Path, problem: bytes, cases: int) -> bool:
    def watch(said: bytes) -> None:
        """Each line is the number of cases in a subtree that is done."""
        done = sum(int(line) for line in said.splitlines() if line.isdigit())
        show(f"Lean: {done:,} of {cases:,} cases", done / cases)

    try:
        with progress_line() as show:
            ran = _run([checker], problem, watch=watch)
    except OSError as error:
        raise InputError(f"{checker}: cannot be run: {error.strerror}; delete it") from None
    answer = _ANSWERS.get((ran.returncode, ran.stdout.strip()))
    if answer is None:
        raise InputError(f"{checker}: it failed: {_cause(ran)}")
    return answer


def _run(
    command: list[Path | str],
    given: bytes,
    folder: str | None = None,
    watch: Callable[[bytes], None] = lambda _: None,
) -> subprocess.CompletedProcess[bytes]:
    """As `subprocess.run`, within the job's limits. `watch` gets standard error as it grows."""
    pipe = subprocess.PIPE
    with tempfile.TemporaryFile() as source:
        source.write(given)
        source.seek(0)
        with subprocess.Popen(command, stdin=source, stdout=pipe, stderr=pipe, cwd=folder) as child:
            count_process(child.pid)
            try:
                while True:
                    tick()
                    try:
                        printed = child.communicate(timeout=SECONDS_BETWEEN_READINGS)
                        return subprocess.CompletedProcess(command, child.returncode, *printed)
                    except subprocess.TimeoutExpired as so_far:
                        watch(so_far.stderr or b"")
            finally:
                child.kill()


def _cause(ran: subprocess.CompletedProcess[bytes]) -> str:
    lines = (ran.stdout + ran.stderr).decode(errors="replace").splitlines()
    lines = [line for line in lines if not line.isdigit()]
    errors = [line for line in lines if line.startswith("error")] or lines
    return errors[0] if errors else f"exit status {ran.returncode}"

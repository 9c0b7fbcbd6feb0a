"""Time and memory at a usual size and at ten times that, each in a process of its own."""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

import torchlean as tl
from torchlean import nn
from torchlean.checker._certificate import LEAF, TABLE_TYPES, Certificate

Job = Callable[[], object]
ROUNDS = 3
OWN_BOX = "(and (>= X_0 {n}) (<= X_0 {n}.5) (>= Y_0 {next}))"
SAME_BOX = "(and (>= Y_0 -{next}) (<= Y_0 -{n}))"


def wide_property(inputs: int, folder: Path) -> Job:
    x = np.random.default_rng(0).random(inputs, np.float32)
    tl.save(tl.robustness(x, 0, 0.01, classes=10), folder / "p.vnnlib")
    return lambda: tl.load(folder / "p.vnnlib")


def many_cases(case: str, count: int, folder: Path) -> Job:
    cases = "\n".join(case.format(n=n, next=n + 1) for n in range(1, count + 1))
    head = "(declare-const X_0 Real)\n(declare-const Y_0 Real)\n(assert (<= 0 X_0 1e6))\n"
    (folder / "p.vnnlib").write_text(f"{head}(assert (or {cases}))")
    graph = tl.trace(lambda x: x.relu(), tl.zeros(1))
    return lambda: proved(graph, folder / "p.vnnlib")


def network(hidden: list[int], folder: Path) -> Job:
    x = np.random.default_rng(0).random((1, 784), np.float32)
    model = nn.MLP(784, hidden, 10).initialize(0)
    tl.save(tl.trace(model, x), folder / "m.onnx")
    return lambda: tl.bounds(folder / "m.onnx", x - 1e-3, x + 1e-3)


def data_set(rows: int, folder: Path) -> Job:
    x = np.random.default_rng(0).random((rows, 64), np.float32)
    model = nn.MLP(64, 32, 10).initialize(0)
    graph, y = tl.trace(model, x[:1]), model(x).argmax(1).numpy()
    return lambda: tl.certify(graph, x, y, 1e-3, workers=1)


def table(rows: int, folder: Path) -> Job:
    values = np.random.default_rng(0).random((rows, 8))
    np.savetxt(folder / "t.csv", values, "%.6f", ",", header=",".join("abcdefgh"), comments="")
    return lambda: tl.data.load_csv(folder / "t.csv")


def certificate(leaves: int, folder: Path) -> Job:
    """One leaf's proof, repeated on as many slices of the first input."""
    graph = tl.trace(nn.MLP(5, [50] * 6, 1).initialize(0), tl.zeros(1, 5))
    box = tl.PropertyBuilder(np.zeros(5), [1, 0, 0, 0, 0], 1)
    prop = box.always(box.y[0] < 1e6)
    whole = proved(graph, prop)
    spans = [(0.0, 1.0)]
    for low, high in (spans[node] for node in range(leaves - 1)):
        spans += [(low, (low + high) / 2), ((low + high) / 2, high)]
    tables = {name: np.tile(column, leaves) for name, column in whole._tables.items()} | {
        "node.split": [0] * (leaves - 1) + [LEAF] * leaves,
        "node.point": np.mean(spans, 1),
        "node.tighten": [1] * len(spans),
        "claim.node": range(leaves - 1, len(spans)),
    }
    typed = {name: np.array(tables[name], dtype) for name, dtype in TABLE_TYPES.items()}
    Certificate("float32", whole._graph_digest, whole._property_digest, typed).save(folder / "c")
    return lambda: tl.check(graph, prop, folder / "c") or sys.exit("it was rejected")


def proved(graph: tl.Graph, prop: tl.Property | Path) -> Certificate:
    return tl.verify(graph, prop, workers=1).certificate or sys.exit("it was not proved")


JOBS: dict[str, tuple[Callable[[int, Path], Job], int]] = {
    "Read a property: inputs": (wide_property, 3072),
    "Verify a property: boxes": (partial(many_cases, OWN_BOX), 1000),
    "The same: clauses on one box": (partial(many_cases, SAME_BOX), 1000),
    "Read a network and bound it: width of one layer": (lambda n, f: network([n], f), 1024),
    "The same: layers of 64": (lambda n, f: network([64] * n, f), 6),
    "`certify`: examples": (data_set, 100),
    "Read a CSV file: rows of 8": (table, 50_000),
    "`check` a certificate: leaves": (certificate, 2000),
}


def megabytes(field: str) -> float:
    line = next(row for row in Path("/proc/self/status").read_text().splitlines() if field in row)
    return int(line.split()[1]) * 1024 / 1e6


def measure(name: str, size: int) -> tuple[float, float]:
    """The least seconds of a few rounds, and the process's peak megabytes during them."""
    with tempfile.TemporaryDirectory() as folder:
        job, seconds = JOBS[name][0](size, Path(folder)), []
        Path("/proc/self/clear_refs").write_text("5")  # Linux then forgets the peak so far
        for _ in range(ROUNDS):
            started = time.perf_counter()
            job()
            seconds.append(time.perf_counter() - started)
    return min(seconds), megabytes("VmHWM")


def in_new_process(name: str, size: int) -> list[float]:
    return json.loads(subprocess.check_output([sys.executable, __file__, name, str(size)]))


def main() -> None:
    print("| Job, and what grows | Usual | Seconds | At 10× | Ratio | Peak MB | At 10× |")
    print("|---" * 7 + "|")
    for name, (_, size) in JOBS.items():
        (time1, peak1), (time10, peak10) = (in_new_process(name, n) for n in (size, 10 * size))
        times = f"{time1:.2f} | {time10:.2f} | {time10 / time1:.1f}"
        print(f"| {name} | {size:,} | {times} | {peak1:.0f} | {peak10:.0f} |", flush=True)


if __name__ == "__main__":
    print(json.dumps(measure(sys.argv[1], int(sys.argv[2])))) if sys.argv[1:] else main()

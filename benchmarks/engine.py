"""The share of one core's float32 peak that the search's engine reaches, and its lead on NumPy.

The peak is the best that BLAS or a loop of multiply-adds in registers reaches in this run. Only the
multiply-adds that the engine does are counted, so those of the dead ReLUs that it skips are not.
"""

import sys
import time
from itertools import pairwise
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

import torchlean as tl
from torchlean import nn
from torchlean.search._engine import _machine_code
from torchlean.search._engine._driver import Runner, engine_for
from torchlean.search._engine._language import BLOCK, LANES, fma, kernel, lanes, unrolled
from torchlean.search._engine._records import PANEL_FIELDS
from torchlean.search._plain import optimise_plainly

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from objectives import copied, drawn_objectives, swept

ROWS, ITERATIONS, CHAINS = 128, 20, BLOCK + BLOCK // 2


def dense(*widths):
    layers = [layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), nn.ReLU())]
    return nn.Sequential(*layers[:-1]), (1, widths[0])


CONVOLUTIONS = nn.Conv2d(3, 16, 4, 2, 1), nn.ReLU(), nn.Conv2d(16, 32, 4, 2, 1), nn.ReLU()
NETWORKS = {
    "dense, 784-256×4-10": dense(784, 256, 256, 256, 256, 10),
    "convolutional, 6,244 ReLUs": (
        nn.Sequential(*CONVOLUTIONS, nn.Flatten(), dense(2048, 100, 10)[0]),
        (1, 3, 32, 32),
    ),
    "small, 5-50×6-5": dense(5, 50, 50, 50, 50, 50, 50, 5),
}


@kernel
def in_registers(count: int) -> int:
    totals = [lanes(float(count + k)) for k in unrolled(CHAINS)]
    for _ in range(count):
        for k in unrolled(CHAINS):
            totals[k] = fma(totals[k], 0.5, 1.0)
    found = 0
    for k in unrolled(CHAINS):
        found += int(np.any(totals[k] > 2))
    return found


def least_seconds(work):
    seconds = []
    for _ in range(5):
        started = time.process_time()
        work()
        seconds.append(time.process_time() - started)
    return min(seconds)


def peak():
    (loop,) = _machine_code.linked([in_registers], _machine_code.object_code([in_registers]))
    square, count = np.ones((1024, 1024), np.float32), 10**7
    of_loop = 2 * count * CHAINS * LANES / least_seconds(lambda: loop(count))
    return max(of_loop, 2 * 1024**3 / least_seconds(lambda: square @ square))


def measure(model, shape):
    """Floating-point operations a second, and the plain pass's time over the engine's."""
    random = np.random.default_rng(0)
    bounds = swept(tl.trace(model.initialize(0), np.zeros(shape, "f4")), random, 1, 0.02)
    asked = drawn_objectives(bounds, random, ROWS, depth=8, remembered=True, iterations=ITERATIONS)
    engine = engine_for(bounds.program)
    seconds = least_seconds(lambda: Runner(engine, bounds).optimise(copied(asked), 1))
    with engine.bench(0) as bench:
        tape = bench.tape
        panels = tape.value.panels[: PANEL_FIELDS * tape["panel_count"]].reshape(-1, PANEL_FIELDS)
        of_a_pass = tape["terms"] + np.diff(panels[:, 1:]).prod(1).sum()
    plain = least_seconds(lambda: optimise_plainly(bounds, copied(asked)))
    return 2 * of_a_pass * (2 * ITERATIONS - 1) * ROWS / seconds, plain / seconds


def main():
    with threadpool_limits(1), np.errstate(all="ignore"):
        most = peak()
        print(f"The peak of one core is {most / 1e9:.0f} GFLOPS.\n")
        print("| Network | GFLOPS | Share of the peak | Plain pass ÷ engine |\n|---|---|---|---|")
        for name, network in NETWORKS.items():
            speed, lead = measure(*network)
            print(f"| {name} | {speed / 1e9:.0f} | {speed / most:.0%} | {lead:.1f} |")


if __name__ == "__main__":
    main()

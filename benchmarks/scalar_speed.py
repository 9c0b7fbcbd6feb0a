"""Time software binary32, and `run` beside NumPy and hand-written Numba, on one core in one run."""

import time

import numba
import numpy as np

import torchlean as tl
from torchlean import floats

SIZE, ROUNDS, CALLS = 10**7, 15, 2000


def arithmetic(x):
    return ((x * 0.5 + 1.25) * x - 3.0) / (x * x + 2.0) * (x - 0.75) + x


def branching(x):
    square = x * x
    return (square * 0.5 - x) * 3.0 + 1.0 if x < 0.25 else (square + 2.0) * x - 0.75


def branching_in_numpy(x):
    square = x * x
    return np.where(x < 0.25, (square * 0.5 - x) * 3.0 + 1.0, (square + 2.0) * x - 0.75)


@numba.njit(error_model="numpy")
def arithmetic_in_numba(values, out):
    f = np.float32
    for i in range(len(values)):
        x = values[i]
        out[i] = ((x * f(0.5) + f(1.25)) * x - f(3)) / (x * x + f(2)) * (x - f(0.75)) + x
    return out


@numba.njit(error_model="numpy")
def branching_in_numba(values, out):
    f = np.float32
    for i in range(len(values)):
        x = values[i]
        square = x * x
        out[i] = (
            (square * f(0.5) - x) * f(3) + f(1) if x < f(0.25) else (square + f(2)) * x - f(0.75)
        )
    return out


def fastest(*jobs):
    """Seconds for each, taken in turns so that noise falls on all alike."""
    best = [np.inf] * len(jobs)
    for _ in range(ROUNDS):
        for number, job in enumerate(jobs):
            start = time.perf_counter()
            job()
            best[number] = min(best[number], time.perf_counter() - start)
    return best


def compare(function, in_numpy, in_numba, values):
    x = tl.tensor(values)
    jobs = (
        lambda: tl.run(function, x).numpy(),
        lambda: in_numpy(values),
        lambda: in_numba(values, np.empty_like(values)),
    )
    if len({job().tobytes() for job in jobs}) > 1:
        raise SystemExit(f"{function.__name__}: the three results differ")
    ours, plain, compiled = fastest(*jobs)
    print(
        f"run, {function.__name__}: {ours * 1e3:.1f} ms; {plain / ours:.1f} times NumPy's speed; "
        f"{ours / compiled:.2f} of Numba's time"
    )


def main():
    a, b = np.random.default_rng(0).standard_normal((2, SIZE), np.float32)
    for operation in (floats.add, floats.multiply, floats.divide):
        (seconds,) = fastest(lambda operation=operation: operation(a, b))
        print(f"software {operation.__name__}: {SIZE / seconds / 1e6:.0f} million a second")
    compare(arithmetic, arithmetic, arithmetic_in_numba, a)
    compare(branching, branching_in_numpy, branching_in_numba, a)
    small, scale = tl.tensor(a[:8]), 2.0
    (seconds,) = fastest(lambda: [tl.run(lambda v: v * scale, small) for _ in range(CALLS)])
    print(f"a cached call: {seconds / CALLS * 1e6:.0f} µs")


if __name__ == "__main__":
    main()

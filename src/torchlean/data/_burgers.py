"""Burgers' equation, u_t + u·u_x = 0.1·u_xx, on a circle of length 2π from t = 0 to 1."""

import io
from pathlib import Path

import numpy as np

from torchlean._errors import InputError, located
from torchlean._files import read_bytes
from torchlean._types import Array
from torchlean.data._loaders import save_npy

VISCOSITY = 0.1
_LEAST_POINTS = 512


def solve(initial: Array) -> Array:
    """Rows with mean 0, at t = 1. The Cole-Hopf transform makes it the heat equation."""
    points = initial.shape[1]
    waves = np.arange(points // 2 + 1)
    integral = np.fft.irfft(np.fft.rfft(initial) / (1j * np.maximum(waves, 1)), points)
    heat = np.fft.rfft(np.exp(-integral / (2 * VISCOSITY))) * np.exp(-VISCOSITY * waves**2)
    slope = np.fft.irfft(1j * waves * heat, points)
    return np.asarray(-2 * VISCOSITY * slope / np.fft.irfft(heat, points))


def simulated(rows: int, grid: int, seed: int) -> tuple[Array, Array]:
    """From a Gaussian field with mean 0, whose wave k has the deviation 25 / ((2πk)² + 25)."""
    points = grid * -(-_LEAST_POINTS // grid)
    waves = np.arange(points // 2 + 1)
    real, imag = np.random.default_rng(seed).normal(size=(2, rows, len(waves)))
    deviation = (waves > 0) * 25 / ((2 * np.pi * waves) ** 2 + 25)
    initial = np.fft.irfft((real + 1j * imag) * deviation * points / np.sqrt(2), points)
    return initial, solve(initial)


def read_mat(path: Path) -> tuple[Array, Array]:
    from scipy.io import loadmat
    from scipy.io.matlab import MatReadError

    data = read_bytes(path)
    with located(path):
        try:
            fields = loadmat(io.BytesIO(data), variable_names=["a", "u"])  # type: ignore[arg-type]
            initial, final = (np.asarray(fields[name], float) for name in "au")
        except KeyError as name:
            raise InputError(f"it has no field {name}") from None
        except (MatReadError, NotImplementedError, OSError, TypeError, ValueError) as error:
            raise InputError(f"not a MATLAB file of version 7.2 or older: {error}") from None
        if initial.ndim != 2 or initial.shape != final.shape:
            raise InputError(f"a is {initial.shape} and u {final.shape}; both must be (N, points)")
        if not (np.isfinite(initial).all() and np.isfinite(final).all()):
            raise InputError("it holds NaN or infinite values")
    return initial, final


def write_burgers(
    pairs: tuple[Array, Array], folder: Path, grid: int, train: int, test: int, seed: int
) -> list[str]:
    rows, points = pairs[0].shape
    if train + test > rows or grid > points:
        raise InputError(
            f"the data has {rows} rows of {points} points, too few for {train + test} of {grid}"
        )
    order, columns = np.random.default_rng(seed).permutation(rows), np.arange(grid) * points // grid
    return [
        save_npy(folder / f"burgers_{part}_{side}.npy", values[np.ix_(chosen, columns)])
        for part, chosen in (("train", order[:train]), ("test", order[train : train + test]))
        for side, values in zip("Xy", pairs, strict=True)
    ]

"""Train a PINN for Burgers' equation, and prove a bound on its residual over the whole domain."""

import argparse
import time

import numpy as np

import torchlean as tl
from torchlean import nn, optim, proofs

PDE, DOMAIN, VISCOSITY = "u_t + u*u_x - 0.1*u_xx", [(-1, 1), (0, 1)], 0.1


def solution(points: np.ndarray) -> np.ndarray:
    """From u(x, 0) = −sin πx: the Cole-Hopf integral, by Gauss-Hermite quadrature."""
    nodes, weights = np.polynomial.hermite.hermgauss(80)
    y = points[:, :1] - np.sqrt(4 * VISCOSITY * points[:, 1:]) * nodes
    kernel = weights * np.exp(-np.cos(np.pi * y) / (2 * np.pi * VISCOSITY))
    return -(np.sin(np.pi * y) * kernel).sum(1) / kernel.sum(1)


class Physics(tl.Objective):
    def __call__(self, model, x, y, step):
        first = tl.grad(lambda p: model(p).sum())
        (u_x, u_t), u_xx = first(x).mT, tl.grad(lambda p: first(p)[:, 0].sum())(x)[:, 0]
        residual = u_t + model(x)[:, 0] * u_x - VISCOSITY * u_xx
        return residual.square().mean() + 10 * nn.mse_loss(model(y[0]), y[1])


def batch(step: int, random: np.random.Generator):
    """Inner points; and points at t = 0 or x = ±1, where u is −sin πx."""
    inside, edge = (random.uniform([-1, 0], [1, 1], (rows, 2)) for rows in (256, 96))
    edge[:48, 1], edge[48:, 0] = 0, np.sign(edge[48:, 0])
    return inside, (edge, -np.sin(np.pi * edge[:, :1]))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=8000)
    parser.add_argument("--out", help="a folder for the network and its proof")
    arguments, started = parser.parse_args(), time.monotonic()
    model = nn.MLP(2, [16, 16], 1, activation="tanh")
    optimizer = optim.Adam(optim.WarmupCosineLR(2e-2, 100, arguments.steps))
    tl.Trainer(model, Physics(), optimizer).fit(batch, steps=arguments.steps)
    points = np.random.default_rng(0).uniform([-1, 0], [1, 1], (20_000, 2)).astype(np.float32)
    truth = solution(points)
    error = np.linalg.norm(model(points).numpy()[:, 0] - truth) / np.linalg.norm(truth)
    print(
        f"trained in {time.monotonic() - started:.0f} s; relative L2 error {error:.4f}", flush=True
    )

    proof = proofs.residual_bound(model, PDE, DOMAIN, timeout=600)
    print(proof.claim, proof.reason, proof.figures, proof.certificate, sep="\n")
    print(f"{time.monotonic() - started:.0f} s in all")
    if arguments.out:
        proof.save(arguments.out)
        tl.save(tl.trace(model, points[:1]), f"{arguments.out}/network.onnx")
    return int(not proof)


if __name__ == "__main__":
    raise SystemExit(main())

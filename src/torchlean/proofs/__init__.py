"""Proofs about differential equations, in real arithmetic, by the one search and checker."""

from torchlean.proofs._controller_training import train_controller
from torchlean.proofs._lyapunov import stability
from torchlean.proofs._ode import corridor
from torchlean.proofs._pinn import residual_bound
from torchlean.proofs._proof import Proof

__all__ = ["Proof", "corridor", "residual_bound", "stability", "train_controller"]

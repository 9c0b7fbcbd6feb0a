"""Questions about a model, and about differential equations, for the one search and checker."""

from torchlean.proofs._controller_training import train_controller
from torchlean.proofs._lipschitz import lipschitz
from torchlean.proofs._lyapunov import stability
from torchlean.proofs._monotone import monotone
from torchlean.proofs._ode import corridor
from torchlean.proofs._pairs import equivalent, insensitive
from torchlean.proofs._pinn import residual_bound
from torchlean.proofs._proof import Proof
from torchlean.proofs._range import output_range
from torchlean.proofs._reach import reach

__all__ = [
    "Proof",
    "corridor",
    "equivalent",
    "insensitive",
    "lipschitz",
    "monotone",
    "output_range",
    "reach",
    "residual_bound",
    "stability",
    "train_controller",
]

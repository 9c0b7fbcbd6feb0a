"""Where ops run: providers of kernels, and the profiles that choose among them."""

from torchlean.backends._capsule import Capsule, Contract
from torchlean.backends._determinism import is_deterministic, set_deterministic
from torchlean.backends._maintained import profile
from torchlean.backends._profile import use
from torchlean.backends._selection import Profile

__all__ = [
    "Capsule",
    "Contract",
    "Profile",
    "is_deterministic",
    "profile",
    "set_deterministic",
    "use",
]

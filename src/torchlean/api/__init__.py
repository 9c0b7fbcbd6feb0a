"""What `import torchlean` offers."""

from torchlean._errors import InputError
from torchlean.api._bounds import bounds
from torchlean.api._check import CheckResult, check
from torchlean.api._files import load, save
from torchlean.api._verify import Result, verify
from torchlean.checker._certificate import Certificate
from torchlean.checker._witness import Witness
from torchlean.ir._graph import Graph
from torchlean.ir._property import Property

__all__ = [
    "Certificate",
    "CheckResult",
    "Graph",
    "InputError",
    "Property",
    "Result",
    "Witness",
    "bounds",
    "check",
    "load",
    "save",
    "verify",
]

"""Pictures and tables, for notebooks and files. What they show is never evidence."""

from torchlean.views._computations import bounds, execution, tape
from torchlean.views._learning import confusion
from torchlean.views._numbers import float_bits
from torchlean.views._show import show
from torchlean.views._view import View

__all__ = ["View", "bounds", "confusion", "execution", "float_bits", "show", "tape"]

"""Train neural networks, and verify them for the float32 program that really runs."""

import lazy_loader

from torchlean import _display

__version__ = "0.2.0"

# Each name in `__init__.pyi` is imported when first used, so that commands start quickly.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
# `from torchlean import *` leaves Python's own as they are.
__all__ = [name for name in __all__ if name not in ("abs", "sum")]

_display.display_with(lambda item: __getattr__("views").show(item))

"""Train neural networks, and verify them for the float32 program that really runs.

The public names are listed in `__init__.pyi`. Each is imported when first used, so that the command
line and the workers load only what they need.
"""

import lazy_loader

__version__ = "0.1.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

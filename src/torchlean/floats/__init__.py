"""IEEE 754 in integer arithmetic, for any binary format."""

import lazy_loader

# The checker needs only the rounding of fractions, so the rest is imported when first used.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

"""The numbers that the search computes in."""

import numpy as np

from torchlean.relaxation._program import RIGOROUS, Arithmetic

# The search runs in FAST, and in PRECISE wherever that does not satisfy the checker.
# Each leaves a margin, so that the checker seldom refuses a leaf.
FAST = Arithmetic(np.dtype(np.float32), 0.0, 2.0**-22, 2.0**-100, 2.0**126)
PRECISE = RIGOROUS._replace(per_term=2 * RIGOROUS.per_term, absolute=2 * RIGOROUS.absolute)

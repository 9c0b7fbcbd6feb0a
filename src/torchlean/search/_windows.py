"""Which pixels a convolution reads."""

import numpy as np

from torchlean._types import Array
from torchlean.relaxation._convolution import Convolution


def pixels_read(part: Convolution) -> Array:
    """(positions, taps): the number of the pixel in its plane, or −1 outside."""
    reads = np.zeros((1, 1), int)
    for axis in part.axes:
        starts = np.arange(axis.positions) * axis.stride - axis.before
        own = (starts[:, None] + np.arange(axis.taps) * axis.dilation)[:, None]
        earlier = reads[:, None, :, None]
        inside = (earlier >= 0) & (own >= 0) & (own < axis.pixels)
        reads = np.where(inside, earlier * axis.pixels + own, -1)
        reads = reads.reshape(len(reads) * axis.positions, -1)
    return reads

"""Convolutions in the layouts that vectors want. Each sum keeps its terms, and their order.

With a stride, or with short rows, neighbouring windows do not lie together in memory. The same
window of neighbouring examples does, once the batch is the last axis; so do channels.
"""

import math
from collections.abc import Callable, Sequence

from torchlean.ops._op import OPS, Attributes
from torchlean.ops._value import V
from torchlean.ops._windows import unfold

_RUN = 8
"""So many neighbours are worth one load."""


def rearranged(
    op: str, operands: Sequence[V], attributes: Attributes, stored: Callable[[V], V]
) -> V | None:
    """The op's result; None if its own expansion is as good. `stored` makes a view contiguous."""
    if op not in ("conv", "conv_transpose", "conv_weight_backward"):
        return None
    x, stride = operands[0], attributes["stride"][-1]
    if op == "conv_weight_backward":
        has_runs = x.shape[1] % _RUN == 0 and attributes["groups"] == 1
        is_better = stride > 1 and has_runs
        return _channels_last(x, operands[1], attributes, stored) if is_better else None
    if stride == 1 or x.shape[0] < _RUN:
        return None
    if op == "conv" and (x.shape[0] % _RUN or x.shape[1] < 4):
        return None
    return _batch_last(op, operands, attributes, stored)


def _batch_last(
    op: str, operands: Sequence[V], attributes: Attributes, stored: Callable[[V], V]
) -> V:
    """The batch becomes one more spatial axis, with a kernel of size 1."""
    x, weight, *bias = operands
    more = {"stride": 1, "dilation": 1, "padding": (0, 0), "size": x.shape[0]}
    geometry = {n: (*given, more[n]) if n in more else given for n, given in attributes.items()}
    turned = x.permute(*range(1, x.ndim), 0)
    padded = op == "conv" and any(map(any, attributes["padding"]))
    turned = (turned if padded else stored(turned)).unsqueeze(0)
    found = OPS[op].expand([turned, weight.unsqueeze(-1), *bias], geometry)
    assert found is not None
    return stored(found.squeeze(0).permute(x.ndim - 1, *range(x.ndim - 1)))


def _channels_last(x: V, y: V, attributes: Attributes, stored: Callable[[V], V]) -> V:
    kernel, rank = attributes["kernel"], x.ndim - 2
    more = {"stride": 1, "dilation": 1, "padding": (0, 0)}
    geometry = {name: (*attributes[name], last) for name, last in more.items()}
    turned = x.permute(0, *range(2, x.ndim), 1)
    turned = turned if any(map(any, attributes["padding"])) else stored(turned)
    windows = unfold(turned, (*kernel, 1), geometry).squeeze(rank + 1)
    by_place = windows.permute(0, *range(rank + 1, 2 * rank + 1), *range(1, rank + 1), -1)
    right = by_place.reshape(-1, math.prod(kernel) * x.shape[1])
    product = y.transpose(0, 1).reshape(y.shape[1], -1) @ right
    return product.reshape(-1, *kernel, x.shape[1]).permute(0, -1, *range(1, rank + 1))

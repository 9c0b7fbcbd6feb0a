"""Kernels that only move elements: views, wherever PyTorch has one."""

from typing import Any

import torch
from torch import Tensor

from torchlean._types import Shape
from torchlean.backends._aten._calls import Pending, Rule, Site
from torchlean.backends._aten._device import download
from torchlean.backends._aten._pointwise import elementwise
from torchlean.ops._indexing import Ranges
from torchlean.ops._selection import require_in_range
from torchlean.storage._scalars import INT64


def _reshape(site: Site, x: Pending) -> Pending:
    return x if x.shape == site.shape else site.view(torch.reshape, x, site.shape, dense=True)


def _ascending(ranges: Ranges) -> tuple[Ranges, Shape]:
    """The same positions with positive steps, and the axes that this reverses."""
    reversed_axes = tuple(axis for axis, (_, _, step) in enumerate(ranges) if step < 0)
    return tuple(
        (min(a, a + (n - 1) * s) if n else 0, n, abs(s)) for a, n, s in ranges
    ), reversed_axes


def _part(x: Tensor, ranges: Ranges) -> Tensor:
    return x[tuple([slice(start, start + count * step, step) for start, count, step in ranges])]


def _slice(site: Site, x: Pending) -> Pending:
    ranges, reversed_axes = _ascending(site["ranges"])
    part = site.view(_part, x, ranges)
    return site.call(torch.flip, part, reversed_axes) if reversed_axes else part


def _placed(x: Tensor, fill: Tensor, shape: Shape, ranges: Ranges) -> Tensor:
    whole = x.new_empty(shape).fill_(fill)
    _part(whole, ranges).copy_(x)
    return whole


def _place(site: Site, x: Pending, fill: Pending) -> Pending:
    ranges, reversed_axes = _ascending(site["ranges"])
    if reversed_axes:
        x = site.call(torch.flip, x, reversed_axes, shape=x.shape)
    return site.call(_placed, x, fill, site.shape, ranges)


_plain_add = elementwise(torch.add)


def _add(site: Site, left: Pending, right: Pending) -> Pending | None:
    """The derivative of a split adds up pieces, each placed among zeros. One buffer will do."""
    ours, theirs = _pieces(site, left), _pieces(site, right)
    if ours and theirs and all(_apart(a, b) for a in ours[1::2] for b in theirs[1::2]):
        return site.call(_assembled, site.shape, *ours, *theirs)
    return _plain_add(site, left, right)


def _pieces(site: Site, term: Pending) -> tuple[Any, ...]:
    """Values and their ranges, in turn, if the rest of `term` is known to be zero."""
    function, arguments = term.call.function, term.call.arguments
    if term.shape != site.shape:
        return ()
    if function is _placed and arguments[1] is term._like(0).call:
        return arguments[0], arguments[3]
    return arguments[1:] if function is _assembled else ()


def _apart(one: Ranges, other: Ranges) -> bool:
    axes = zip(one, other, strict=True)
    return any(a + (n - 1) * s < b or b + (m - 1) * t < a for (a, n, s), (b, m, t) in axes)


def _assembled(shape: Shape, *pieces: Any) -> Any:
    whole = pieces[0].new_zeros(shape)
    for x, ranges in zip(pieces[::2], pieces[1::2], strict=True):
        _part(whole, ranges).add_(x)  # a copy would keep a −0 that the sum turns into +0
    return whole


def _joined(axis: int, *parts: Tensor) -> Tensor:
    return torch.cat(parts, axis)


def _windows(x: Tensor, shape: Shape, stride: Shape, dilation: Shape) -> Tensor:
    leading, spatial = x.stride()[: -len(stride)], x.stride()[-len(stride) :]
    steps = (own * step for own, step in zip(spatial * 2, (*dilation, *stride), strict=True))
    return x.as_strided(shape, (*leading, *steps))


def check_range(indices: Tensor, rows: int) -> Tensor:
    """Before any kernel sees them: on a GPU, a bad index would poison the whole process."""
    if ((indices < 0) | (indices >= rows)).any():
        require_in_range(download(indices), rows)
    return indices


def flat_indices(site: Site, indices: Pending, rows: int) -> Pending:
    """(batch, count) indices into `rows`, as one vector of indices into batch × rows."""
    facts: dict[str, Any] = {"shape": indices.shape, "dtype": INT64}
    checked = site.view(check_range, indices.to(INT64), rows, **facts)
    if indices.shape[0] != 1:
        checked = site.call(_offset, checked, rows, **facts)
    return checked.reshape(indices.numel())


def _offset(indices: Tensor, rows: int) -> Tensor:
    return indices + torch.arange(len(indices), device=indices.device).unsqueeze(1) * rows


def _gather(site: Site, values: Pending, indices: Pending) -> Pending:
    batch, rows, width = values.shape
    table = values.reshape(batch * rows, *row_shape(width))
    flat = flat_indices(site, indices, rows)
    taken = site.call(torch.index_select, table, 0, flat, shape=flat.shape + row_shape(width))
    return taken.reshape(site.shape)


def row_shape(width: int) -> Shape:
    """PyTorch indexes a vector much faster than a matrix of one column."""
    return () if width == 1 else (width,)


RULES: dict[str, Rule] = {
    "reshape": _reshape,
    "detach": lambda site, x: x,
    "transpose": lambda site, x: site.view(torch.permute, x, tuple(site["axes"]), dense=True),
    "broadcast": lambda site, x: site.view(torch.broadcast_to, x, site.shape),
    "slice": _slice,
    "place": _place,
    "add": _add,
    "concat": lambda site, *parts: site.call(_joined, site["axis"], *parts),
    "windows": lambda site, x: site.view(_windows, x, site.shape, site["stride"], site["dilation"]),
    "gather": _gather,
}

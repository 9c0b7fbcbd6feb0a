"""A mutable buffer that several values share, with what is needed to undo each overwrite."""

from typing import Any


class History:
    """A value is a size and a stamp: the length that `undo` had when the value was made.

    The newest value may write in place. A push needs no record, since older values are shorter
    and cannot see it.
    """

    __slots__ = ("buffer", "capacity", "frozen", "undo", "used")

    def __init__(self, buffer: Any, capacity: int, used: int, *, frozen: bool = False) -> None:
        self.buffer, self.capacity, self.used = buffer, capacity, used
        self.frozen = frozen
        """Others hold a view of the used part."""
        self.undo: list[tuple[int, Any]] = []

    def may_append(self, size: int, count: int) -> bool:
        return size == self.used and size + count <= self.capacity

    def may_overwrite(self, size: int) -> bool:
        # A copy after size/16 records bounds their memory at a constant cost for each.
        return size == self.used and not self.frozen and len(self.undo) < 16 + size // 16

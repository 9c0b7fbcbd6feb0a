"""When each step runs, and where its temporary buffer lies."""

import bisect
from collections import defaultdict
from collections.abc import Sequence

from torchlean.backends._native._memory import ALIGNMENT, Buffer, Launch


def levels(steps: Sequence[Launch]) -> list[list[Launch]]:
    """Each step as early as it can be. Those of one level are independent."""
    written: dict[Buffer, int] = {}
    found: defaultdict[int, list[Launch]] = defaultdict(list)
    ranks = []
    for step in steps:
        ranks.append(1 + max(written.get(buffer, -1) for buffer in (*step.reads, step.writes)))
        written[step.writes] = ranks[-1]
    # But a fill waits for the step that needs it, or its buffer would be live from the start.
    needed: dict[Buffer, int] = {}
    for step, rank in zip(reversed(steps), reversed(ranks), strict=True):
        if rank == 0:
            rank = needed.get(step.writes, 1) - 1
        for buffer in (*step.reads, step.writes):
            needed[buffer] = min(rank, needed.get(buffer, rank))
        found[rank].append(step)
    return [sorted(found[rank], key=lambda step: -step.cycles) for rank in sorted(found)]


def place_temporaries(schedule: Sequence[Sequence[Launch]], block: int) -> int:
    """Give each buffer that has no block a part of this one while it is live. Returns the size."""
    last = {b: at for at, level in enumerate(schedule) for s in level for b in (*s.reads, s.writes)}
    taken: list[tuple[int, int, int]] = []
    size = 0
    for at, level in enumerate(schedule):
        taken = [span for span in taken if span[2] >= at]
        for buffer in (step.writes for step in level if step.writes.block < 0):
            # One line more, so that buffers of a round size do not all share cache sets.
            length = (buffer.nbytes // ALIGNMENT + 1) * ALIGNMENT
            start = 0
            for begin, end, _ in taken:
                if begin - start >= length:
                    break
                start = end
            bisect.insort(taken, (start, start + length, last[buffer]))
            buffer.block, buffer.start, size = block, start, max(size, start + length)
    return size

"""Which terms get memory. The others are computed inside the loops that read them."""

from collections import defaultdict
from collections.abc import Sequence

from torchlean.backends._native._quantities import ELEMENTWISE, REDUCTION, VIEW, Quantity

_LOOPS = (ELEMENTWISE, REDUCTION, VIEW, "place", "concat", "overlap_add")
_DEEPEST = 120
_CHEAP = 3
"""So many ops on one large operand cost less to repeat than to store."""


def stored_terms(
    order: Sequence[Quantity], outputs: Sequence[Quantity], kept: set[Quantity]
) -> set[Quantity]:
    """`order` has operands before their readers."""
    stored, required = set(outputs), set(outputs)
    # A context is a loop, and the views through which it reads.
    contexts: defaultdict[Quantity, set[tuple[int, ...]]] = defaultdict(set)
    depths: defaultdict[Quantity, int] = defaultdict(int)
    for term in reversed(order):
        if term not in stored and term not in contexts:
            continue
        if term.role not in (VIEW, ELEMENTWISE) or depths[term] > _DEEPEST or term in kept:
            required.add(term)
            stored.add(term)
        elif term.role == ELEMENTWISE and (term in required or len(contexts[term]) > 1):
            stored.add(term)
        own = {(id(term),)} if term in stored else contexts[term]
        only_viewed = term.role == VIEW and term not in stored
        for operand in term.operands:
            contexts[operand] |= {(*c, id(term)) for c in own} if term.role == VIEW else own
            depths[operand] = max(depths[operand], 1 if term in stored else depths[term] + 1)
            repeated = term.role in (VIEW, ELEMENTWISE) and term.numel() > operand.numel()
            if term.role not in _LOOPS or repeated or (only_viewed and term in required):
                required.add(operand)

    # For each term: the ops, and the large operands, that computing it in place would take.
    costs: dict[Quantity, tuple[int, frozenset[Quantity]]] = {}
    for term in order:
        if term not in stored and term not in contexts:
            continue
        parts = [costs[operand] for operand in term.operands]
        ops = 1 + sum(count for count, _ in parts)
        reads = frozenset(t for _, some in parts for t in some if t.numel() >= term.numel())
        if term not in required and ops <= _CHEAP and len(reads) <= 1:
            stored.discard(term)
        costs[term] = (0, frozenset([term])) if term in stored else (ops, reads)
    return stored

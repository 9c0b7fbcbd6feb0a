"""The two execution modes."""

import math
from collections.abc import Callable, Hashable
from functools import partial

from torchlean._errors import InputError
from torchlean.backends._profile import CURRENT
from torchlean.runtime._cell import Draft, assign, overlaid
from torchlean.runtime._procedure import Procedure, Traced, trace_procedure
from torchlean.runtime._recording import restoring_listeners
from torchlean.runtime._tensor import Tensor, Untraceable
from torchlean.train._watch import Watch

EAGER, TYPED_GRAPH = "eager", "typed-graph"

_PLANS = 8
_RUNS_FOR_A_PLAN = 1000
"""By default, after the first few, a graph is compiled only once in so many runs."""


class Runner:
    """Runs functions that assign cells and return a loss. If it is not finite, no cell changes."""

    def __init__(self, execution: str | None) -> None:
        if execution not in (None, EAGER, TYPED_GRAPH):
            raise InputError(f"execution must be {EAGER!r} or {TYPED_GRAPH!r}, not {execution!r}")
        self._insists = execution == TYPED_GRAPH
        self._traces = execution != EAGER
        self._procedures: dict[Hashable, Procedure] = {}
        self._credit = _PLANS * _RUNS_FOR_A_PLAN
        self.watch: Watch | None = None
        self.execution = execution or TYPED_GRAPH
        """Of the last run."""
        self.loss = math.nan
        """Of the last run, known before any cell changes."""

    def start_over(self, watch: Watch) -> None:
        self._procedures.clear()
        self.watch = watch

    def run(
        self, function: Callable[..., Tensor], form: Hashable, arguments: list[Tensor]
    ) -> float:
        """Calls `function(form, *arguments)`."""
        self._credit += 1
        key = function, form, CURRENT.get(), *[(item.shape, item.dtype) for item in arguments]
        procedure = self._procedures.get(key)
        if procedure is None:
            procedure = self._compiled(key, partial(function, form), arguments)
        if procedure is None:
            self.execution, draft = EAGER, Draft()
            with restoring_listeners(), overlaid(draft):
                self.loss = loss = float(function(form, *arguments))
            if math.isfinite(loss):
                assign(draft.values)
            return loss
        self.execution = TYPED_GRAPH
        with procedure.lock:
            result = procedure.run([item.storage for item in arguments])
            self.loss = loss = float(result._elements().item())
            if math.isfinite(loss):
                procedure.commit()
        return loss

    def _compiled(
        self, key: Hashable, function: Callable[..., Tensor], arguments: list[Tensor]
    ) -> Procedure | None:
        if not self._traces or not (self._insists or self._credit >= _RUNS_FOR_A_PLAN):
            return None
        try:
            traced = self._traced(function, arguments)
        except Untraceable as error:
            if self._insists:
                raise InputError(
                    f'cannot use a typed graph: {error}; use execution="eager"'
                ) from None
            self._traces = False
            return None
        self._credit = min(self._credit, _PLANS * _RUNS_FOR_A_PLAN) - _RUNS_FOR_A_PLAN
        if len(self._procedures) >= _PLANS:
            del self._procedures[next(iter(self._procedures))]
        self._procedures[key] = Procedure(traced)
        return self._procedures[key]

    def _traced(self, function: Callable[..., Tensor], arguments: list[Tensor]) -> Traced:
        assert self.watch is not None
        with self.watch.forbidding_changes():
            first = trace_procedure(function, arguments)
        # For state that the watch cannot see, such as a clock or a generator made on the spot.
        with self.watch.forbidding_changes():
            second = trace_procedure(function, arguments)
        if not first.same_as(second):
            raise Untraceable("the model or the loss does something else each time it runs")
        return first

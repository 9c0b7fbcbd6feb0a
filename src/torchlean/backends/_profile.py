"""The profile in force."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from torchlean._errors import InputError
from torchlean.backends import _maintained
from torchlean.backends._report import REPORT
from torchlean.backends._route import Route, route_of
from torchlean.backends._selection import Profile

DEFAULT = Route(_maintained.profile("checked_cpu"))
CURRENT: ContextVar[Route] = ContextVar("route", default=DEFAULT)


@contextmanager
def use(
    profile: Profile | str | None, *, report: Callable[[str], object] | None = None
) -> Iterator[Profile]:
    """Run this thread's ops under a profile, given as itself, its name or its device.

    None keeps the current one. `report`, such as `print`, is given a description of each capsule
    at its first use, here and in any `use` inside.
    """
    if report is not None and not callable(report):
        raise InputError(f"report must be a function such as print, not {report!r}")
    if profile is None:
        route = CURRENT.get()
    else:
        chosen = profile if isinstance(profile, Profile) else _maintained.profile(profile)
        route = DEFAULT if chosen is DEFAULT.profile else route_of(chosen)
    outer_route = CURRENT.set(route)
    outer_report = REPORT.set(REPORT.get() if report is None else (report, set()))
    try:
        yield route.profile
    finally:
        REPORT.reset(outer_report)
        CURRENT.reset(outer_route)

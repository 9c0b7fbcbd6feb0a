"""Numbers by step, and their JSON form."""

import json
import math
from dataclasses import dataclass, field
from typing import Any, Self

from torchlean._display import Displayed
from torchlean._errors import InputError, located
from torchlean._files import FilePath, write_bytes
from torchlean.formats._json import json_line, read_object, require_stamp, stamp

KIND, VERSION = "trainlog", 1

_NON_FINITE = {"NaN": math.nan, "Infinity": math.inf, "-Infinity": -math.inf}
_PALETTE = ("#4e79a7", "#f28e2b", "#59a14f", "#e15759", "#b07aa1", "#76b7b2")


@dataclass
class TrainLog(Displayed):
    """Each series has a value for each of `steps`, and NaN where it was not measured."""

    title: str = "Training"
    steps: list[int] = field(default_factory=list)
    series: dict[str, list[float]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    colors: dict[str, str] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"<TrainLog {self.title!r}: {len(self.steps)} steps of {list(self.series)}>"

    def record(self, step: int, /, **values: float) -> None:
        """Add a step, or more values to the last one."""
        numbers = {name: float(value) for name, value in values.items()}
        if self.steps[-1:] != [step]:
            self.steps.append(int(step))
            for column in self.series.values():
                column.append(math.nan)
        for name, number in numbers.items():
            if name not in self.series:
                self.series[name] = [math.nan] * len(self.steps)
            self.series[name][-1] = number

    def save(self, path: FilePath) -> None:
        """Write it as JSON, whole or not at all."""
        self._require_aligned()
        series = [
            {
                "name": name,
                "values": [_written(float(value)) for value in values],
                "color": self.colors.get(name, _PALETTE[at % len(_PALETTE)]),
            }
            for at, (name, values) in enumerate(self.series.items())
        ]
        document = stamp(KIND, VERSION) | {"title": self.title}
        document |= {"steps": list(map(int, self.steps)), "series": series, "notes": self.notes}
        write_bytes(path, json_line(document))

    @classmethod
    def load(cls, path: FilePath) -> Self:
        """Read one of ours, or one of TorchLean's Lean library, which has no version."""
        document = read_object(path)
        with located(path):
            require_stamp(document, KIND, VERSION)
            log = cls(_entry(document, "title", str, "Training"), _items(document, "steps", int))
            if max(map(abs, log.steps), default=0) >= 2**63:
                raise InputError("a step does not fit 64 bits")
            log.notes = _items(document, "notes", str, [])
            for item in _items(document, "series", dict):
                name = _entry(item, "name", str)
                if name in log.series:
                    raise InputError(f"there are two series named {name!r}")
                log.series[name] = list(map(_number, _entry(item, "values", list)))
                if "color" in item:
                    log.colors[name] = _entry(item, "color", str)
            log._require_aligned()
        return log

    def _require_aligned(self) -> None:
        for name, values in self.series.items():
            if len(values) != len(self.steps):
                raise InputError(f"{name!r} has {len(values)} values for {len(self.steps)} steps")


def _entry(document: dict[str, Any], name: str, kind: type, default: Any = None) -> Any:
    value = document.get(name, default)
    if type(value) is not kind:
        raise InputError(f"'{name}' is missing, or is no {kind.__name__}")
    return value


def _items(document: dict[str, Any], name: str, kind: type, default: Any = None) -> list[Any]:
    items: list[Any] = _entry(document, name, list, default)
    if any(type(item) is not kind for item in items):
        raise InputError(f"'{name}' holds something that is no {kind.__name__}")
    return items


def _written(value: float) -> float | str:
    return value if math.isfinite(value) else json.dumps(value)


def _number(value: Any) -> float:
    if isinstance(value, str) and value in _NON_FINITE:
        return _NON_FINITE[value]
    if type(value) not in (int, float):
        raise InputError(f"a series holds {value!r}, which is no number")
    return float(str(value))  # an integer too large for a float becomes infinite

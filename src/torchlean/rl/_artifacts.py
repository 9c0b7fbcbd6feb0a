"""A grid world's policy and path, before and after training, as JSON."""

from typing import Any, Literal, NamedTuple

from torchlean._errors import InputError
from torchlean._files import FilePath
from torchlean.formats._json import require_stamp, stamp, write_json

_VERSION = 1


class GridArtifact(NamedTuple):
    kind: Literal["policy", "path"]
    width: int
    height: int
    before: list[Any]
    """An action for each cell, row-major; or [row, column] for each step."""
    after: list[Any]
    notes: list[str]

    def save(self, path: FilePath) -> None:
        fields = self._asdict()
        write_json(path, stamp(fields.pop("kind"), _VERSION) | fields)

    @staticmethod
    def of(document: dict[str, Any]) -> "GridArtifact":
        """TorchLean's own files have no format or version."""
        is_path = document.get("format") == stamp("path")["format"]
        require_stamp(document, "path" if is_path else "policy", _VERSION)
        width, height, before, after = map(document.get, ("width", "height", "before", "after"))
        if not all(type(size) is int and 0 < size <= 1000 for size in (width, height)):
            raise InputError("its width and height must be integers from 1 to 1000")
        notes = document.get("notes", [])
        if not (isinstance(before, list) and isinstance(after, list) and isinstance(notes, list)):
            raise InputError("'before', 'after' and 'notes' must be lists")
        assert width is not None
        assert height is not None
        items, notes = before + after, list(map(str, notes))
        if all(_below(action, 4) for action in items) and items:
            if not len(before) == len(after) == width * height:
                raise InputError(f"a policy needs an action for each of {width * height} cells")
            return GridArtifact("policy", width, height, before, after, notes)
        for cell in items:
            is_pair = isinstance(cell, list) and len(cell) == 2
            if not (is_pair and _below(cell[0], height) and _below(cell[1], width)):
                raise InputError(f"{cell!r} is neither an action nor a cell of the grid")
        return GridArtifact("path", width, height, before, after, notes)


def _below(number: Any, limit: int) -> bool:
    return type(number) is int and 0 <= number < limit

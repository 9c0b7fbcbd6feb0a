"""A titled panel. All text passes through here, and is escaped."""

import base64
import io
import warnings
from collections.abc import Callable, Sequence
from html import escape
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from torchlean._errors import InputError
from torchlean._extras import needs, optional
from torchlean._files import FilePath, write_artifact

BLUE, ORANGE, GREEN, GREY = "#4e79a7", "#f28e2b", "#59a14f", "#bab0ac"
_MOST_ROWS, _LONGEST_CELL = 200, 300
# A dollar sign in a user's text must not start a formula.
_STYLE = {"text.parse_math": False, "font.size": 9, "axes.titlesize": 10}
_CELL = "padding:1px 10px;text-align:left;font-family:monospace;white-space:pre-wrap"


class Table(NamedTuple):
    header: Sequence[object]
    rows: Sequence[Sequence[object]]


class Picture(NamedTuple):
    draw: Callable[[Any], None]
    """On a Matplotlib figure."""
    inches: tuple[float, float] = (7, 3.6)


def clipped(text: object, length: int = _LONGEST_CELL) -> str:
    """Printable, and no longer than `length`."""
    kept = "".join(c if c.isprintable() or c == "\n" else "?" for c in str(text)[: length + 1])
    return kept if len(kept) <= length else f"{kept[: length - 1]}…"


def _is_png(path: FilePath) -> bool:
    return Path(path).suffix.lower() == ".png"


def require_drawable(path: FilePath) -> None:
    if _is_png(path):
        optional("matplotlib")
    elif Path(path).suffix.lower() != ".html":
        raise InputError(f"{path}: the name must end in .html or .png")


class View:
    """A notebook shows it; `save` writes it."""

    def __init__(self, title: str, *parts: str | Table, picture: Picture | None = None) -> None:
        self._title, self._parts, self._picture = clipped(title, 100), parts, picture

    def __repr__(self) -> str:
        return f"<View: {self._title}>"

    def save(self, path: FilePath) -> None:
        """As one self-contained `.html` file, or its picture as `.png`."""
        require_drawable(path)
        head = f'<!doctype html>\n<meta charset="utf-8">\n<title>{escape(self._title)}</title>\n'
        page = self._png(self._title) if _is_png(path) else (head + self._repr_html_()).encode()
        write_artifact(path, page)

    def _repr_html_(self) -> str:
        blocks = list(map(_html, self._parts))
        if self._picture is not None and find_spec("matplotlib") is None:
            blocks.insert(0, _html(f"The picture {needs('Matplotlib', 'examples')}"))
        elif self._picture is not None:
            source = f"data:image/png;base64,{base64.b64encode(self._png()).decode()}"
            image = f'<img style="max-width:100%" alt="{escape(self._title)}" src="{source}">'
            blocks.insert(0, image)
        heading = f"<h4>{escape(self._title)}</h4>"
        return "\n".join(['<div style="font-family:sans-serif">', heading, *blocks, "</div>\n"])

    def _png(self, title: str = "") -> bytes:
        if self._picture is None:
            raise InputError(f"{self._title} has no picture; write it as .html")
        buffer = io.BytesIO()
        with optional("matplotlib").rc_context(_STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            figure = optional("matplotlib.figure").Figure(
                self._picture.inches, layout="constrained"
            )
            self._picture.draw(figure)
            if title:
                figure.suptitle(title, fontweight="bold")
            figure.savefig(buffer, format="png", dpi=110, metadata={"Software": None})
        return buffer.getvalue()


def _html(part: str | Table) -> str:
    if isinstance(part, str):
        return f'<p style="white-space:pre-wrap">{escape(clipped(part, 10_000))}</p>'

    def row(tag: str, cells: Sequence[object]) -> str:
        texts = (f'<{tag} style="{_CELL}">{escape(clipped(cell))}</{tag}>' for cell in cells)
        return f"<tr>{''.join(texts)}</tr>"

    rows = [row("th", part.header), *(row("td", cells) for cells in part.rows[:_MOST_ROWS])]
    more = len(part.rows) - _MOST_ROWS
    return "\n".join(["<table>", *rows, "</table>"]) + _html(f"and {more:,} more rows") * (more > 0)

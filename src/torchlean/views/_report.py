"""The report on a certified data set: one page that needs no other file, and no Matplotlib."""

import base64
import struct
import zlib
from collections import Counter
from collections.abc import Iterable, Sequence
from html import escape
from typing import Any

import numpy as np

from torchlean._types import Array
from torchlean.api._certification import Certification
from torchlean.api._robustness import Adversarial
from torchlean.api._study import COARSE_RADII, FINE_RADII
from torchlean.views._verdicts import as_image
from torchlean.views._view import BLUE, GREEN, GREY, ORANGE, Picture, View, clipped

_MOST_SHOWN, _MOST_CLASSES, _MOST_LISTED, _MOST_CHANGES = 24, 1000, 100, 6
_MOST_PIXELS = 128  # along a side
_WIDTH, _HEIGHT, _LEFT, _BELOW, _INSET = 720, 280, 52, 44, 14
_MISCLASSIFIED = "#d9d4d1"
_STYLE = """
.tl-report{font:15px/1.5 system-ui,sans-serif;color:#222;background:#fff;max-width:860px;
margin:auto;padding:8px 20px 32px}
.tl-report h2{font-size:18px;margin:30px 0 6px}
.tl-report small,.tl-report figcaption{color:#595959;font-size:13px;overflow-wrap:anywhere}
.tl-report table{border-collapse:collapse;width:100%}
.tl-report td,.tl-report th{padding:3px 10px;text-align:right;border-bottom:1px solid #e6e6e6}
.tl-report th{font-size:13px;font-weight:600}
.tl-report .wide{overflow-x:auto}
.tl-report .row{display:flex;flex-wrap:wrap;gap:14px 24px;margin:14px 0}
.tl-report .tile{flex:1;min-width:130px;border-top:4px solid;padding-top:4px}
.tl-report .tile b{display:block;font-size:28px;line-height:1.2}
.tl-report .bar{display:flex;height:12px;min-width:90px}
.tl-report figure{margin:0;width:264px}
.tl-report img{width:84px;margin-right:4px;image-rendering:pixelated}
.tl-report svg{width:100%;font-size:13px}
"""


class Report(View):
    def __init__(self, found: Certification) -> None:
        assert found._details is not None
        self._found, self._details = found, found._details
        picture = None if self._details.proved is None else Picture(self._draw)
        super().__init__(f"Certified robustness of {self._details.model}", picture=picture)
        verdicts = np.array(found.verdicts)
        is_decided = (verdicts == "unsat") | (verdicts == "sat")
        self._groups = {
            "certified": (GREEN, verdicts == "unsat"),
            "undecided": (BLUE, ~is_decided & found.correct),
            "with a counterexample": (ORANGE, (verdicts == "sat") & found.correct),
            "misclassified": (_MISCLASSIFIED, (verdicts != "unsat") & ~found.correct),
        }

    def _repr_html_(self) -> str:
        found, details = self._found, self._details
        count, total = found.verdicts.count("unsat"), len(found.verdicts)
        tiles = (
            f'<div class="tile" style="border-color:{colour}"><b>{mask.mean():.1%}</b>'
            f"{mask.sum():,} {name}</div>"
            for name, (colour, mask) in self._groups.items()
        )
        parts = [
            f"<h1>{escape(self._title)}</h1>",
            f"<p><b>{count:,} of {total:,} examples are certified.</b> {escape(details.claim)} "
            "The checker accepted a proof for each. Nothing is claimed of other examples.</p>",
            f'<div class="row">{"".join(tiles)}</div>',
            *self._against_radius(),
            *self._by_class(),
            *self._counterexamples(),
            *self._undecided(),
            f"<p><small>Threat: {found.threat}. Semantics: {found.semantics}. Clean accuracy: "
            f"{found.clean_accuracy:.1%}. Time: {found.seconds:,.1f} s. The model's digest: "
            f"{details.digest}. This page is no evidence; <code>torchlean audit</code> replays "
            "what <code>--certificates</code> keeps.</small></p>",
        ]
        return (
            f'<style>{_STYLE}</style>\n<div class="tl-report">\n' + "\n".join(parts) + "\n</div>\n"
        )

    def _curve(self) -> tuple[Array, Array]:
        """Radii from 0, and the share that is certified up to each from the one before."""
        proved = self._details.proved
        assert proved is not None
        end = max(proved[np.isfinite(proved)].max(initial=0), np.max(self._found.eps)) or 1.0
        radii = np.unique([0, *np.clip(proved, 0, end), end])
        if len(radii) > _WIDTH:
            radii = np.linspace(0, end, _WIDTH)
        return radii, 1 - np.searchsorted(np.sort(proved), radii) / len(proved)

    def _draw(self, figure: Any) -> None:
        axes, (radii, shares) = figure.subplots(), self._curve()
        axes.step(radii, 100 * shares, color=GREEN, where="pre")
        axes.axhline(100 * self._found.clean_accuracy, color=GREY, linestyle="--")
        axes.set(xlabel="radius", ylabel="certified accuracy, %", ylim=(0, 102))

    def _against_radius(self) -> list[str]:
        if self._details.proved is None:
            return []
        method = {
            FINE_RADII: "Each example's largest radius was looked for, to within 1%.",
            COARSE_RADII: "Radii below eps were tried in eighths of it; --radii goes further.",
        }.get(self._details.searched, "Only eps was tried; radii=True finds the whole curve.")
        return [
            "<h2>Certified accuracy against radius</h2>",
            _chart(*self._curve(), self._found, self._details.is_whole),
            f"<p><small>The true robust accuracy is at least this. {method}</small></p>",
        ]

    def _by_class(self) -> list[str]:
        labels, rows = self._details.labels, []
        classes = np.unique(labels)
        for label in classes[:_MOST_CLASSES]:
            own = labels == label
            parts = [(colour, int(mask[own].sum())) for colour, mask in self._groups.values()]
            bar = "".join(f'<i style="flex:{n};background:{colour}"></i>' for colour, n in parts)
            cells = [label, f"{own.sum():,}", *(f"{n:,}" for _, n in parts)]
            cells += [f"{parts[0][1] / own.sum():.1%}", f'<span class="bar">{bar}</span>']
            rows.append(_row("td", cells))
        header = _row("th", ["class", "examples", *self._groups, "share certified", ""])
        table = f'<div class="wide"><table>{header}{"".join(rows)}</table></div>'
        return ["<h2>Each class</h2>", table, *_more(len(classes) - _MOST_CLASSES, "classes")]

    def _counterexamples(self) -> list[str]:
        """Those of examples that the model gets right come first, a class at a time."""
        found, labels, turns = self._found, self._details.labels, Counter[tuple[bool, int]]()
        order = {}
        for number in (n for n, witness in enumerate(found.witnesses) if witness is not None):
            turns[kind := (not found.correct[number], labels[number])] += 1
            order[number] = kind[0], turns[kind]
        if not order:
            return ["<h2>Counterexamples</h2>", "<p>None was found.</p>"]
        shown = map(self._figure, sorted(order, key=order.__getitem__)[:_MOST_SHOWN])
        return [
            "<h2>Counterexamples</h2>",
            "<p>The example, what the threat makes of it, and the change: orange is more, and "
            "blue less. The checker replayed each.</p>",
            f'<div class="row">{"".join(shown)}</div>',
            *_more(len(order) - _MOST_SHOWN, "counterexamples"),
        ]

    def _figure(self, number: int) -> str:
        witness, label = self._found.witnesses[number], self._details.labels[number]
        assert isinstance(witness, Adversarial)
        before, after = witness._example.ravel().astype(float), witness.inputs.astype(float)
        rival = np.where(
            np.arange(len(witness.outputs)) == label, -np.inf, witness.outputs
        ).argmax()
        change, verb = after - before, "is taken for"
        if witness.outputs[rival] == witness.outputs[label]:
            verb = "ties with"
        if not self._found.correct[number]:
            how = "even as it is"
        elif witness.parameters is not None:
            how = f"with {_listed(f'{p:.3g}' for p in witness.parameters[:_MOST_CHANGES])}"
        else:
            count, most = int(np.count_nonzero(change)), np.abs(change).max()
            how = f"with {count:,} element{'s' * (count != 1)} changed by up to {most:.3g}"
        caption = f"Example {number}: class {label} {verb} {rival}, {how}."
        body = _images(before, after, witness._example.shape) or _changes(before, after)
        return f"<figure>{body}<figcaption>{escape(clipped(caption))}</figcaption></figure>"

    def _undecided(self) -> list[str]:
        advice = {
            "timeout": "Time ran out, so try a longer timeout",
            "unknown": "The margin is within rounding error, or memory ran out",
        }
        lines = []
        for verdict, cause in advice.items():
            if numbers := [str(n) for n, v in enumerate(self._found.verdicts) if v == verdict]:
                lines.append(f"<p>{cause}: {_listed(numbers[:_MOST_LISTED])}.</p>")
                lines += _more(len(numbers) - _MOST_LISTED, "examples")
        return lines and ["<h2>Undecided examples</h2>", *lines]


def _listed(items: Iterable[str]) -> str:
    return ", ".join(items)


def _row(tag: str, cells: Sequence[object]) -> str:
    return f"<tr>{''.join(f'<{tag}>{cell}</{tag}>' for cell in cells)}</tr>"


def _more(count: int, what: str) -> list[str]:
    return [f"<p><small>And {count:,} more {what}.</small></p>"] * (count > 0)


def _chart(radii: Array, shares: Array, found: Certification, is_whole: bool) -> str:
    end = radii[-1]

    def x(radius: float) -> str:
        return f"{_LEFT + radius / end * (_WIDTH - _LEFT - 2 * _INSET):.1f}"

    def y(share: float) -> str:
        return f"{_INSET + (1 - share) * (_HEIGHT - _BELOW - _INSET):.1f}"

    def text(at: str, words: str, anchor: str = "middle") -> str:
        return f'<text {at} text-anchor="{anchor}" fill="#444">{words}</text>'

    def line(path: str, colour: str, more: str = "") -> str:
        return f'<path d="{path}" stroke="{colour}" fill="none" {more}/>'

    parts = []
    for share in np.linspace(0, 1, 5):
        parts.append(line(f"M{x(0)} {y(share)}H{x(end)}", "#e6e6e6"))
        parts.append(text(f'x="{_LEFT - 8}" y="{y(share)}" dy="4"', f"{share:.0%}", "end"))
    unit = 10 ** np.floor(np.log10(end / 4))
    spacing = max(next(unit * n for n in (1, 2, 5, 10) if end / (unit * n) <= 10), is_whole)
    for radius in np.arange(0, end * 1.001, spacing):
        parts.append(text(f'x="{x(radius)}" y="{y(0)}" dy="18"', f"{radius:.4g}"))
    parts.append(text(f'x="{x(end / 2)}" y="{_HEIGHT - 6}"', f"eps, under {found.threat}"))

    steps = "".join(f"V{y(s)}H{x(r)}" for r, s in zip(radii[1:], shares[1:], strict=True))
    path, clean = f"M{x(0)} {y(shares[0])}{steps}", y(found.clean_accuracy)
    parts.append(f'<path d="{path}V{y(0)}H{x(0)}Z" fill="{GREEN}" opacity=".15"/>')
    parts.append(line(f"M{x(0)} {clean}H{x(end)}", "#777", 'stroke-dasharray="5 4"'))
    parts.append(text(f'x="{x(end)}" y="{clean}" dy="-4"', "clean accuracy", "end"))
    parts.append(line(path, GREEN, 'stroke-width="2.5"'))
    if not np.ndim(found.eps):
        at = f'cx="{x(found.eps)}" cy="{y(found.certified_accuracy)}"'
        parts.append(f'<circle {at} r="5" fill="{GREEN}"/>')
    label = 'role="img" aria-label="Certified accuracy against radius"'
    return f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" {label}>{"".join(parts)}</svg>'


def _images(before: Array, after: Array, shape: tuple[int, ...]) -> str:
    one, other = as_image(before, shape), as_image(after, shape)
    if one is None or other is None:
        return ""
    low = min(one.min(), other.min(), 0)
    span = max(one.max(), other.max(), low + 1e-30) - low
    change = other - one
    change = np.take_along_axis(change, np.abs(change).argmax(2)[..., None], 2)
    change /= max(np.abs(change).max(), 1e-30)
    tint = np.where(change > 0, _colour(ORANGE), _colour(BLUE))
    pictures = {
        "example": (one - low) / span,
        "counterexample": (other - low) / span,
        "change": 0.95 + np.abs(change) * (tint - 0.95),
    }
    return "".join(f'<img alt="{name}" src="{_png(image)}">' for name, image in pictures.items())


def _changes(before: Array, after: Array) -> str:
    """For an example that is no image: its largest."""
    largest = sorted(np.argsort(-np.abs(after - before), kind="stable")[:_MOST_CHANGES])
    rows = (_row("td", [f"x[{at}]", f"{before[at]:.5g}", f"{after[at]:.5g}"]) for at in largest)
    return f"<table>{_row('th', ['', 'example', 'changed'])}{''.join(rows)}</table>"


def _colour(code: str) -> Array:
    return np.frombuffer(bytes.fromhex(code[1:]), np.uint8) / 255


def _png(image: Array) -> str:
    """As a data address, from (height, width, channels) of numbers from 0 to 1."""
    stride = -(-max(image.shape) // _MOST_PIXELS)
    pixels = np.rint(255 * image[::stride, ::stride].clip(0, 1)).astype(np.uint8)
    height, width, channels = pixels.shape
    rows = np.pad(pixels.reshape(height, -1), ((0, 0), (1, 0)))  # each names its filter: none
    chunks = (
        b"IHDR" + struct.pack(">IIBB3x", width, height, 8, 2 * (channels == 3)),
        b"IDAT" + zlib.compress(rows.tobytes()),
        b"IEND",
    )
    framed = (struct.pack(f">I{len(c)}sI", len(c) - 4, c, zlib.crc32(c)) for c in chunks)
    data = b"\x89PNG\r\n\x1a\n" + b"".join(framed)
    return f"data:image/png;base64,{base64.b64encode(data).decode()}"

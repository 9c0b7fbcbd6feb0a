"""What the manual takes from the code when it is built."""

import contextlib
import io
from typing import Any

import griffe

from torchlean.cli._catalogue import EXAMPLES
from torchlean.cli._main import run
from torchlean.cli._tools import TOOLS
from torchlean.cli._top_level import torchlean


def _help(line: str) -> str:
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        run([*line.split(), "--help"])
    return f"### {line}\n\n```text\n{printed.getvalue()}```\n"


def _ops() -> str:
    from torchlean.formats._onnx_readers import NEVER_BOUNDED, readable_ops
    from torchlean.interop._aten import ATEN
    from torchlean.interop._aten_kernels import SAME_STEPS

    rows: dict[str, list[str]] = {}
    for op in readable_ops():
        domain, _, name = op.rpartition(".")
        source = "ONNX" + f", `{domain}`" * bool(domain) + ": not bounded" * (op in NEVER_BOUNDED)
        rows.setdefault(source, []).append(name)
    rows["PyTorch, `aten`"] = sorted({name.partition(".")[0] for name in ATEN})
    rows["PyTorch, `aten`: bounded through its decomposition"] = sorted(SAME_STEPS)
    lines = (f"| {source} | `{'`, `'.join(rows[source])}` |" for source in sorted(rows))
    return "\n".join(["| From | Ops |", "|---|---|", *lines])


def on_page_markdown(markdown: str, **_: Any) -> str:
    if "<!-- ops -->" in markdown:
        return markdown.replace("<!-- ops -->", _ops())
    if "<!-- help -->" not in markdown:
        return markdown
    commands = [
        f"{name} {inner}".strip()
        for name, command in torchlean.commands.items()
        if name not in EXAMPLES
        for inner in getattr(command, "commands", [""])
    ]
    groups = {"Commands": commands, "Examples": EXAMPLES, "Tools": [f"verify {t}" for t in TOOLS]}
    parts = (f"## {title}\n\n" + "\n".join(map(_help, lines)) for title, lines in groups.items())
    return markdown.replace("<!-- help -->", "\n".join(parts))


class PublicSurface(griffe.Extension):
    """A class shows the members of its private bases, and only a constructor that is public."""

    def on_package(self, *, pkg: griffe.Module, **_: Any) -> None:
        from surface import MODULES, RETURNED

        modules = [pkg.modules_collection[module.__name__] for module in MODULES]
        for documented, module in zip(modules, MODULES, strict=True):
            if documented.exports is None:  # it imports its names lazily
                documented.exports = [n for n in module.__all__ if n not in documented.modules]
        found = [module[str(name)] for module in modules for name in module.exports]
        public = {item.canonical_path for item in found}
        for kind in (item.final_target for item in found if item.is_class):
            for base in kind.mro():
                if base.path in public and "__init__" in kind.members:
                    break
                for name, member in base.members.items():
                    if name not in kind.members and (base.path not in public or name == "__init__"):
                        kind.members[name] = member
            if kind.name in RETURNED:
                kind.members.pop("__init__", None)
                kind.decorators = []  # or a dataclass would get one again
        for kind in (item.final_target for item in found if item.is_class):
            kind.members = {name: item for name, item in kind.members.items() if _is_shown(item)}


def _is_shown(member: Any) -> bool:
    if member.name.startswith("_"):
        return member.name in ("__init__", "__call__")
    # What a constructor assigns mostly repeats its arguments.
    assigned = member.labels == {"instance-attribute"} and member.value is not None
    return member.has_docstring or not assigned

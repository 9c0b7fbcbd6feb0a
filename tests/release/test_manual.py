"""The manual's examples run, page by page, and print and draw what it says."""

import re
import shutil
from pathlib import Path

import pytest
from workspace import torchlean

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"(<!-- not run: .+ -->\n)?```(python|sh)\n((?s:.*?))```")
PAGES = {
    path.name: [(kind, code) for skip, kind, code in BLOCK.findall(path.read_text()) if not skip]
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
}


def run_python(code, scope, capsys):
    exec(code, scope)
    if expected := re.findall(r"print\(.*\)  # (.*)", code):
        assert capsys.readouterr().out.splitlines() == expected
    capsys.readouterr()


def run_commands(code):
    for line in code.replace("\\\n", " ").splitlines():
        command, _, comment = (part.strip() for part in line.partition("  #"))
        assert command.startswith("torchlean ")
        status, printed, error = torchlean(command.removeprefix("torchlean "))
        if comment.startswith("exits with"):
            assert f"exits with {status}" == comment
        else:
            assert (status, printed[: len(comment)]) == (0, comment), error


@pytest.mark.usefixtures("empty_folder")
@pytest.mark.parametrize("page", [name for name, blocks in PAGES.items() if blocks])
def test_a_page(page, capsys, request):
    shutil.copytree(ROOT / "demo", "demo")
    scope = {}
    for kind, code in PAGES[page]:
        run_python(code, scope, capsys) if kind == "python" else run_commands(code)
        for name in re.findall(r"\w+\.png", code):
            assert Path(name).read_bytes().startswith(b"\x89PNG")
            if request.config.getoption("--redraw"):
                shutil.copy(name, ROOT / "docs" / "pictures")


def test_the_readme_links_to_files_that_exist():
    links = re.findall(r"\]\((docs/[^)]+)\)", (ROOT / "README.md").read_text())
    assert links
    assert [link for link in links if not (ROOT / link).is_file()] == []

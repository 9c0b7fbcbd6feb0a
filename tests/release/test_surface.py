from pathlib import Path

import surface


def test_the_public_surface_is_the_promised_one():
    """A line may be added, or gain optional parameters at its end. Any other change is a break."""
    assert list(surface.lines()) == Path(__file__).with_name("surface.txt").read_text().splitlines()


def test_nothing_else_has_a_public_name():
    root = Path(surface.tl.__file__).parent
    public = {module.__name__ for module in surface.MODULES}
    for path in root.rglob("*.py"):
        parts = path.relative_to(root.parent).with_suffix("").parts
        if path.stem != "__init__":
            assert any(part.startswith("_") for part in parts), path
        elif ".".join(parts[:-1]) not in public and not parts[-2].startswith("_"):
            assert "import " not in path.read_text(), path

"""The public surface, a line for each thing. Run this to print `release/surface.txt` anew."""

import ast
import inspect
import re
import textwrap
from pathlib import Path

import click

import torchlean as tl
from torchlean import nn
from torchlean.cli._example import RUNTIME, Example
from torchlean.cli._tools import TOOLS
from torchlean.cli._top_level import torchlean
from torchlean.cli._vnnlib import solver
from torchlean.nn import functional, models

MODULES = (
    *(tl, nn, functional, models, tl.optim, tl.backends),
    *(tl.floats, tl.data, tl.rl, tl.views, tl.proofs),
)
# Users get these from our functions, and do not construct them.
RETURNED = {
    *("Certificate", "Certification", "CheckResult", "Graph", "NumericalCertificate", "Proof"),
    *("Property", "Recording", "Result", "Storage", "Tensor", "View", "Witness"),
    *("Float", "Optimizer"),
}
_PLUMBING = re.compile(
    r"__(init|new|post_init|init_subclass|repr|reduce|deepcopy|hash|[gs]etattr|delattr|replace"
    r"|getnewargs|[gs]etstate|annotate.*|.*_scalar_.*)__"
)


def signature(function):
    parameters = inspect.signature(function).parameters.values()
    bare = [item.replace(annotation=item.empty) for item in parameters]
    return str(inspect.Signature([item.replace(default=_brief(item.default)) for item in bare]))


def _brief(default):
    plain = default is inspect.Parameter.empty or not re.search(r"<|\w\(", repr(default))
    return default if plain else ...


def members(kind):
    """With those of private bases. A public base is listed under its own name."""
    public = [getattr(module, name) for module in MODULES for name in module.__all__]
    inherited = {b for base in kind.__mro__[1:] if base in public for b in base.__mro__}
    found = {}
    for base in reversed(kind.__mro__):
        if base in inherited or not base.__module__.startswith("torchlean"):
            continue
        names = [*inspect.get_annotations(base), *_assigned(base), *vars(base)]
        for name in names:
            value = getattr(kind, name, None)
            is_operator = name.startswith("__") and inspect.isfunction(value)
            if not name.startswith("_") and inspect.isroutine(value) and callable(value):
                found[name] = signature(value).replace("(self, ", "(").replace("(self)", "()")
            elif not name.startswith("_") or (is_operator and not _PLUMBING.fullmatch(name)):
                found[name] = ""
    return sorted(name + text for name, text in found.items())


def _assigned(kind):
    try:
        tree = ast.parse(textwrap.dedent(inspect.getsource(kind)))
    except OSError:  # a float format is made by a function
        return
    for node in ast.walk(tree):
        match node:
            case ast.Attribute(ast.Name("self"), name, ast.Store()):
                yield name


def python_lines():
    for module in MODULES:
        for name in sorted(module.__all__):
            item, full = getattr(module, name), f"{module.__name__}.{name}"
            if not callable(item):
                yield full
            elif not inspect.isclass(item):
                yield full + signature(item)
            else:
                opaque = name in RETURNED or issubclass(item, Exception | int)
                yield full if opaque else full + signature(item)
                yield from (f"{full}.{member}" for member in members(item))
    builder = tl.PropertyBuilder([0], [1], 1)
    parts = {
        "PropertyBuilder.x": builder.x,
        "PropertyBuilder.x < 0": builder.x < 0,
        "Graph.nodes[0]": tl.trace(abs, tl.zeros(1)).nodes[0],
        "optim.Optimizer.init()": tl.optim.SGD().init([]),
    }
    for name, part in parts.items():
        yield from (f"(torchlean.{name}).{member}" for member in members(type(part)))


def weight_lines():
    """Stored weights go by these names. PyTorch's layers are held to PyTorch's by other tests."""
    image, block = (1, 4, 4), {"width": 2, "num_heads": 1, "num_layers": 1}
    for model in (
        nn.MLP(1, 1, 1, dropout=0.5),
        nn.LoRA(nn.Linear(1, 1), 1),
        nn.MixtureOfExperts(1, [nn.Linear(1, 1)]),
        nn.Residual(nn.Linear(1, 1), nn.Linear(1, 1)),
        nn.MapLeading(nn.Linear(1, 1)),
        nn.LSTM(1, 1),
        models.CNN(image, 2, channels=1),
        models.ResNet(image, 2, channels=(1, 2), num_blocks=1),
        models.UNet(image, 1, channels=(1, 2)),
        models.NoisePredictor(image, num_blocks=1),
        models.ViT(image, 2, patch_size=1, **block),
        models.MaskedAutoencoder(image, patch_size=1, **block),
        models.CausalTransformer(2, 2, **block),
        models.MambaModel(2, width=2, num_layers=1),
        models.RecurrentModel(1, 1, 1),
        models.KAN([1, 1, 1]),
        models.FNO(4, modes=1, num_blocks=1),
        models.Autoencoder([2, 1]),
        models.Actor(1, 2),
        models.Critic(1),
    ):
        yield f"weights of {type(model).__name__}: {' '.join(model._named_cells())}"


def _flag(flag):
    default = "" if flag.default is None else f" = {Path(flag.default).name!r}"
    return f"{flag.name} {flag.kind.metavar}".rstrip() + default


def command_lines(path, command):
    yield path
    if isinstance(command, Example):
        yield from (f"{path} {_flag(flag)}" for flag in command._flags)
    for option in command.params:
        default = option.default if isinstance(option.default, str | int | float) else None
        is_argument = isinstance(option, click.Argument)
        name = option.human_readable_name if is_argument else option.opts[0]
        choices = "|".join(getattr(option.type, "choices", ()))
        yield f"{path} {name} {choices}".rstrip() + (f" = {default!r}" if default else "")
    for name, inner in sorted(getattr(command, "commands", {}).items()):
        yield from command_lines(f"{path} {name}", inner)


def lines():
    yield from python_lines()
    yield from weight_lines()
    yield from command_lines("torchlean", torchlean)
    yield from (f"torchlean EXAMPLE {_flag(flag)}" for flag in RUNTIME)
    for name, tool in TOOLS.items():
        yield f"torchlean verify {name}"
        yield from (f"torchlean verify {name} {_flag(flag)}" for flag in tool.flags)
    yield from command_lines("torchlean-vnnlib", solver)
    sources = (path.read_text() for path in Path(tl.__file__).parent.rglob("*.py"))
    variables = {name for text in sources for name in re.findall(r'"(TORCHLEAN_\w+)"', text)}
    yield from (f"${name}" for name in sorted(variables))


if __name__ == "__main__":
    print(*lines(), sep="\n")

"""From a PyTorch module to a Graph: `torch.export` lists its ATen ops, and we trace those."""

import inspect
import operator
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.export.graph_signature import InputKind, OutputKind

from torchlean._errors import InputError, located
from torchlean.interop._aten import ATEN
from torchlean.interop._aten_kernels import has_same_steps
from torchlean.ir._graph import Graph
from torchlean.runtime._functions import tensor
from torchlean.runtime._recording import listening
from torchlean.runtime._tensor import Tensor
from torchlean.runtime._trace import Tracer

# PyTorch itself runs these: they read no values, only shapes and types.
_FACTORIES = (
    *("arange", "empty", "eye", "full", "linspace", "ones", "scalar_tensor", "zeros"),
    *(f"{kind}_like" for kind in ("empty", "full", "ones", "zeros")),
    *(f"new_{kind}" for kind in ("empty", "full", "ones", "zeros")),
)
_ASSERTIONS = ("_assert_async", "_assert_scalar", "_assert_tensor_metadata")
_ABOUT_MEMORY = ("device", "implicit", "layout", "memory_format", "non_blocking", "pin_memory")


def import_module(module: Any, examples: Sequence[Any]) -> Graph:
    if not isinstance(module, torch.nn.Module):
        kind = f"{type(module).__module__}.{type(module).__name__}"
        raise InputError(f"from_torch takes a torch.nn.Module, not a {kind}")
    uncovered: list[str] = []
    importer = _Importer(_exported(module, examples, uncovered))
    with listening((), importer.tracer):
        return importer.graph(uncovered)


def _exported(module: torch.nn.Module, examples: Sequence[Any], uncovered: list[str]) -> Any:
    """Kernels whose rounding is not known join `uncovered`."""
    # The fast path hides a whole encoder layer in one op.
    fast_path = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.export.export(module, _as_torch(tuple(examples)), strict=False)
            calls = [node for node in program.graph.nodes if node.op == "call_function"]
            _require_evaluation_mode(module, calls)
            if all(_is_known(node.target) for node in calls):
                return program
            # PyTorch rewrites the rest, updates in place among them, in simpler ops.
            table: Any = torch.export.default_decompositions()
            for op in [op for op in table if _is_known(op)]:
                table.pop(op)
            kernels = set(filter(_is_own_kernel, table))
            # Some are rewritten before the table is asked, and some appear only within others.
            for node in (node for node in calls if node.target in kernels):
                _note(node.target, node.kwargs, uncovered)
            table.update({op: _noting(op, table[op], uncovered) for op in kernels})
            return program.run_decompositions(table)
    except InputError:
        raise
    except Exception as error:  # whatever the module's own code raises
        cause = f"{type(error).__name__}: {error}".strip().splitlines()[0]
        raise InputError(f"torch.export cannot capture the module: {cause}") from error
    finally:
        torch.backends.mha.set_fastpath_enabled(fast_path)


def _is_own_kernel(op: Any) -> bool:
    """Otherwise PyTorch runs the very steps that it exports."""
    has_kernel = partial(torch._C._dispatch_has_kernel_for_dispatch_key, op.name())
    return not has_kernel("CompositeImplicitAutograd") or has_kernel("CPU")


def _note(op: Any, options: Mapping[str, Any], uncovered: list[str]) -> None:
    if not has_same_steps(_name(op), options):
        uncovered.append(str(op))


def _noting(op: Any, decomposition: Callable[..., Any], uncovered: list[str]) -> Callable[..., Any]:
    def decomposed(*arguments: Any, **options: Any) -> Any:
        result = decomposition(*arguments, **options)
        if result is not NotImplemented:
            _note(op, options, uncovered)
        return result

    return decomposed


def _as_torch(item: Any) -> Any:
    """Copies, since export takes one tensor given twice for one input."""
    if isinstance(item, torch.Tensor):
        return item.detach().clone()
    if isinstance(item, np.ndarray | Tensor):
        return torch.from_numpy(np.array(item))
    if type(item) is dict:
        return {key: _as_torch(value) for key, value in item.items()}
    return type(item)(map(_as_torch, item)) if type(item) in (tuple, list) else item


def _require_evaluation_mode(module: torch.nn.Module, calls: Sequence[Any]) -> None:
    training = any(part.training for part in module.modules())
    for node in calls:
        given = _named_arguments(node) if _name(node.target) else {}
        rate = given.get("p", given.get("dropout"))
        drops = given.get("dropout_p") or (given.get("train") and rate)
        batched = training and given.get("training") and "running_mean" in given
        tracks = given.get("use_input_stats") and given["running_mean"] is not None
        if drops or batched or tracks:
            what = "drops values at random" if drops else "uses the statistics of the batch"
            raise InputError(f"{_place(node)}: it {what}, as in training; call .eval() first")


def _name(target: Any) -> str:
    """Such as "add", for any overload of `aten::add`; nothing for what is no ATen op."""
    name: str = target._schema.name if hasattr(target, "_schema") else ""
    return name.removeprefix("aten::") if name.startswith("aten::") else ""


def _entry(target: Any) -> Callable[..., Any] | None:
    name = _name(target)
    if not name or target._schema.is_mutable:
        return None
    return ATEN.get(f"{name}.{target._overloadname}", ATEN.get(name))


def _is_known(target: Any) -> bool:
    special = target is operator.getitem or _name(target) in (*_FACTORIES, *_ASSERTIONS)
    return special or _entry(target) is not None


def _named_arguments(node: Any) -> dict[str, Any]:
    """In the schema's order. Of the keyword-only ones, those that the program spells out."""
    found = {}
    for at, argument in enumerate(node.target._schema.arguments):
        if at < len(node.args):
            found[argument.name] = node.args[at]
        elif argument.name in node.kwargs or not argument.kwarg_only:
            found[argument.name] = node.kwargs.get(argument.name, argument.default_value)
    return found


def _layer(node: Any) -> str:
    paths = [path for path, _ in node.meta.get("nn_module_stack", {}).values()]
    return paths[-1] if paths else ""


def _place(node: Any) -> str:
    op = node.target if _name(node.target) else getattr(node.target, "__name__", node.target)
    return f"{op} in '{_layer(node)}'" if _layer(node) else str(op)


def _numpy_type(dtype: torch.dtype) -> np.dtype[Any]:
    """A float32 holds each bfloat16."""
    try:
        return (
            torch.empty(0, dtype=torch.float32 if dtype == torch.bfloat16 else dtype).numpy().dtype
        )
    except TypeError:
        raise InputError(f"{dtype} is not supported; call .float() first") from None


def _from_torch(value: torch.Tensor) -> Tensor:
    _numpy_type(value.dtype)
    if value.is_meta:
        raise InputError("it is on the meta device, and has no values")
    return tensor((value.float() if value.dtype == torch.bfloat16 else value).numpy(force=True))


def _widened(argument: Any) -> Any:
    """A kernel computes on float16 in float32, and rounds its result."""
    if isinstance(argument, list):
        return list(map(_widened, argument))
    is_half = isinstance(argument, Tensor) and argument.dtype == np.float16
    return argument.to(np.float32) if is_half else argument


class _Importer:
    def __init__(self, program: Any) -> None:
        self.tracer, self._program = Tracer(), program
        self._values: dict[Any, Any] = {}

    def graph(self, uncovered: Sequence[str]) -> Graph:
        signature, builder = self._program.graph_signature, self.tracer.builder
        sources = {spec.arg.name: spec for spec in signature.input_specs}
        *nodes, last = self._program.graph.nodes
        for node in nodes:
            first = len(builder.nodes)
            if node.op == "placeholder":
                with located(f"'{sources[node.name].target or node.name}'"):
                    self._values[node] = self._source(node, sources[node.name])
            elif node.op == "call_function":
                with located(_place(node)):
                    self._values[node] = self._call(node)
            name = f"{_layer(node)}/{node.name}".removeprefix("/")
            for index in range(first, len(builder.nodes)):
                if builder.nodes[index].inputs:
                    builder.nodes[index] = replace(builder.nodes[index], name=name)
        outputs = []
        for spec, result in zip(signature.output_specs, last.args[0], strict=True):
            if spec.kind == OutputKind.USER_OUTPUT:
                outputs.append(self._resolved(result))
            elif spec.kind != OutputKind.USER_INPUT_MUTATION:
                raise InputError(f"the module changes '{spec.target}' as it runs; a graph cannot")
        results = [tensor(output) for output in outputs if output is not None]
        if uncovered:
            results = [
                item._op("note_uncovered", kernel_name=uncovered[0])
                if item.dtype in ("f2", "f4", "f8")
                else item
                for item in results
            ]
        return builder.finish([self.tracer.node(result) for result in results])

    def _source(self, node: Any, spec: Any) -> Any:
        if spec.kind != InputKind.USER_INPUT:
            held = self._program.state_dict.get(spec.target)
            held = self._program.constants.get(spec.target) if held is None else held
            if not isinstance(held, torch.Tensor):
                raise InputError(f"a {type(held).__name__} is not supported")
            value = _from_torch(held)
            self.tracer.names[id(value)] = spec.target
            return value
        example = node.meta.get("val")
        if not isinstance(example, torch.Tensor):
            return example
        blank = Tensor(None, tuple(example.shape), _numpy_type(example.dtype))
        return _as_expected(self.tracer.input(blank, node.name), example)

    def _resolved(self, argument: Any) -> Any:
        if isinstance(argument, list | tuple):
            return list(map(self._resolved, argument))
        return self._values[argument] if isinstance(argument, torch.fx.Node) else argument

    def _call(self, node: Any) -> Any:
        name, expected = _name(node.target), node.meta.get("val")
        if name in _ASSERTIONS:
            return None
        if not all(isinstance(size, int) for size in getattr(expected, "shape", ())):
            raise InputError("its shape depends on values, and a graph's shapes are fixed")
        if node.target is operator.getitem:
            results, position = self._resolved(node.args)
            if not node.users:
                return None
            if position >= len(results):
                raise InputError(f"result {position} of {node.args[0].target} is not supported")
            return _as_expected(results[position], expected)
        if name in _FACTORIES:
            return _made_by_torch(node)
        entry = _entry(node.target)
        if entry is None:
            origin = node.meta.get("torch_fn", ("", ""))[1].rpartition(".")[2]
            note = f" (it comes from {origin})" if origin not in ("", name) else ""
            raise InputError(f"this op is not supported{note}")
        given = {key: self._resolved(item) for key, item in _named_arguments(node).items()}
        if name.startswith("bitwise_") and expected.dtype != torch.bool:
            raise InputError("it is supported on Booleans only")
        keywords = [item.name for item in node.target._schema.arguments if item.kwarg_only]
        arguments = [item for key, item in given.items() if key not in keywords]
        options = {k: v for k, v in given.items() if k in keywords and k not in _ABOUT_MEMORY}
        if options.pop("dtype", None) or (given.get("dtype") and "dtype" not in keywords):
            arguments[0] = arguments[0].to(_numpy_type(given["dtype"]))
        if not _accepts(entry, arguments, options):
            raise InputError("this form of the op is not supported")
        return _as_expected(entry(*_widened(arguments), **options), expected)


def _accepts(entry: Callable[..., Any], arguments: Sequence[Any], options: dict[str, Any]) -> bool:
    try:
        inspect.signature(entry).bind(*arguments, **options)
    except TypeError:
        return False
    return True


def _made_by_torch(node: Any) -> Tensor:
    def blank(source: Any) -> torch.Tensor:
        return torch.empty(tuple(source.meta["val"].shape), dtype=source.meta["val"].dtype)

    arguments, options = torch.fx.node.map_arg((node.args, node.kwargs), blank)
    made = node.target(*arguments, **options)
    return _from_torch(made.zero_() if "empty" in _name(node.target) else made)


def _as_expected(result: Any, expected: Any) -> Any:
    """In the type that PyTorch gives it. Several results are dealt with as each is taken."""
    if not isinstance(expected, torch.Tensor):
        return result
    if result.shape != tuple(expected.shape):
        shapes = f"{list(result.shape)}, where PyTorch gives {list(expected.shape)}"
        raise InputError(f"this use is not supported: it would have shape {shapes}")
    typed = result.to(_numpy_type(expected.dtype))
    return typed._op("round_to_bfloat16") if expected.dtype == torch.bfloat16 else typed

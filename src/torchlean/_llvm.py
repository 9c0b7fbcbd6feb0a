"""Writing functions in LLVM's assembly language, and compiling them for this processor.

No instruction carries a fast-math flag, so LLVM neither reorders nor fuses float operations.
"""

import ctypes
import ctypes.util
import itertools
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from llvmlite import binding

from torchlean._types import Array

Operand = str | int


class Processor(NamedTuple):
    name: str
    features: str
    vector_bytes: int
    registers: int


@cache
def host() -> Processor:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    try:
        flags = binding.get_host_cpu_features()
    except RuntimeError:  # some systems do not say; the processor's name then implies them
        flags = binding.FeatureMap()
    size = 64 if flags.get("avx512f") else 32 if flags.get("avx") else 16
    registers = 16 if flags.get("sse2") and size < 64 else 32
    return Processor(binding.get_host_cpu_name(), flags.flatten(), size, registers)


def address_of(array: Array) -> int:
    """`array.ctypes.data`, in a quarter of the time, which counts in small eager ops.

    In NumPy's C ABI the pointer follows the object's header.
    """
    return ctypes.c_size_t.from_address(id(array) + object.__basicsize__).value


def require_known_layout() -> None:
    """A wrong address would corrupt memory."""
    probe = np.arange(3.0)[1:]
    if address_of(probe) != probe.ctypes.data:
        raise RuntimeError(f"NumPy {np.__version__} lays arrays out in a way that is not supported")


require_known_layout()


def element(dtype: np.dtype) -> str:
    """Its type in memory."""
    if dtype.kind == "f":
        return "float" if dtype.itemsize == 4 else "double"
    return f"i{8 * dtype.itemsize}"


class Function:
    """By default a kernel: it gets a table of base addresses, and its arguments as int64 words."""

    def __init__(self, parameters: str = "ptr %bases, ptr %words") -> None:
        self._parameters = parameters
        self._entry: list[str] = []
        self._lines: list[str] = []
        self._declared: dict[str, None] = {}
        self._numbers, self._words = itertools.count(), itertools.count()

    def do(self, instruction: str) -> None:
        self._lines.append(instruction)

    def let(self, instruction: str) -> str:
        name = f"%v{next(self._numbers)}"
        self.do(f"{name} = {instruction}")
        return name

    def call(self, result: str, name: str, *arguments: tuple[str, Operand]) -> str:
        self._declared[f"declare {result} @{name}({', '.join(t for t, _ in arguments)})"] = None
        call = f"call {result} @{name}({', '.join(f'{t} {v}' for t, v in arguments)})"
        if result != "void":
            return self.let(call)
        self.do(call)
        return ""

    def word(self) -> str:
        """The next argument."""
        return self.load("i64", self.at("i64", "%words", next(self._words)))

    def address(self) -> str:
        """The next two arguments: which base, and how many bytes past it."""
        base = self.load("ptr", self.at("ptr", "%bases", self.word()))
        return self.at("i8", base, self.word())

    def at(self, kind: str, pointer: str, index: Operand) -> str:
        return self.let(f"getelementptr {kind}, ptr {pointer}, i64 {index}")

    def strided(self, kind: str, pointer: str, index: Operand, stride: Operand) -> str:
        return self.at(kind, pointer, self.let(f"mul i64 {index}, {stride}"))

    def least(self, one: Operand, other: Operand) -> str:
        return self.call("i64", "llvm.smin.i64", ("i64", one), ("i64", other))

    def load(self, kind: str, pointer: str) -> str:
        return self.let(f"load {kind}, ptr {pointer}, align 1")

    def store(self, kind: str, value: Operand, pointer: str) -> None:
        self.do(f"store {kind} {value}, ptr {pointer}, align 1")

    def variable(self, kind: str, first: Operand | None = None) -> str:
        name = f"%v{next(self._numbers)}"
        self._entry.append(f"{name} = alloca {kind}, align 64")
        if first is not None:
            self.store(kind, first, name)
        return name

    def shuffle(self, vector: str, one: str, other: str, picks: list[int]) -> str:
        mask = f"<{len(picks)} x i32> <{', '.join(f'i32 {pick}' for pick in picks)}>"
        return self.let(f"shufflevector {vector} {one}, {vector} {other}, {mask}")

    def splat(self, kind: str, lanes: int, value: Operand) -> str:
        single = self.let(f"insertelement <1 x {kind}> poison, {kind} {value}, i32 0")
        return self.shuffle(f"<1 x {kind}>", single, "poison", [0] * lanes)

    @contextmanager
    def loop(self, count: Operand, step: Operand = 1) -> Iterator[str]:
        """for index in range(0, count, step), where count is positive."""
        counter, label = self.variable("i64", 0), f"loop{next(self._numbers)}"
        self.do(f"br label %{label}\n{label}:")
        index = self.load("i64", counter)
        yield index
        following = self.let(f"add nsw i64 {index}, {step}")
        self.store("i64", following, counter)
        more = self.let(f"icmp slt i64 {following}, {count}")
        self.do(f"br i1 {more}, label %{label}, label %{label}.end\n{label}.end:")

    @contextmanager
    def forever(self) -> Iterator[tuple[str, Callable[[], None]]]:
        """Gives the count of turns so far, and a function that writes a `break`."""
        label = f"stop{next(self._numbers)}"
        with self.loop(2**63 - 1) as turn:
            yield turn, lambda: self.escape(label)
        self.do(f"br label %{label}\n{label}:")

    @contextmanager
    def when(self, condition: str) -> Iterator[None]:
        label = f"when{next(self._numbers)}"
        self.do(f"br i1 {condition}, label %{label}, label %{label}.end\n{label}:")
        yield
        self.do(f"br label %{label}.end\n{label}.end:")

    def escape(self, label: str) -> None:
        self.do(f"br label %{label}\nunreached{next(self._numbers)}:")

    def leave(self) -> None:
        self.do(f"ret void\nunreached{next(self._numbers)}:")

    @property
    def declarations(self) -> list[str]:
        return list(self._declared)

    def definition(self, name: str, result: str, is_public: bool, *ending: str) -> str:
        width = f'"min-legal-vector-width"="{8 * host().vector_bytes}"'
        head = f"{result} @{name}({self._parameters}) nounwind {width}"
        linkage = "" if is_public else "internal "
        return "\n".join([f"define {linkage}{head} {{", *self._entry, *self._lines, *ending, "}"])

    def text(self) -> str:
        return "\n".join([*self._declared, self.definition("ENTRY", "void", True, "ret void")])

    def compile(self) -> int:
        """The address of its machine code, which lasts as long as the process."""
        with _COMPILING:
            return _compile(self.text())


def target() -> tuple[Any, ...]:
    """All that machine code depends on, besides its text."""
    return host(), binding.get_process_triple(), binding.llvm_version_info


def optimized(text: str, name: str, vectorize: bool = True) -> bytes:
    """An object file, after all of LLVM's passes. They change no rounding."""
    with _COMPILING:
        machine, module = _compiler()[0], _parsed(text, name)
        options = binding.PipelineTuningOptions(speed_level=3 if vectorize else 1)
        if not vectorize:
            options.loop_vectorization = options.loop_unrolling = False
        builder = binding.create_pass_builder(machine, options)
        builder.getModulePassManager().run(module, builder)
        return bytes(machine.emit_object(module))


def link(code: bytes, name: str) -> int:
    """The address of a function in an object file."""
    return link_all(code, [name])[0]


def link_all(code: bytes, names: list[str]) -> list[int]:
    with _COMPILING:
        engine = _compiler()[1]
        engine.add_object_file(binding.ObjectFileRef.from_data(code))
        engine.finalize_object()
        return [int(engine.get_function_address(name)) for name in names]


@cache
def from_libm(function: str) -> str:
    """A name for the C library's function, under which LLVM does not know what it computes."""
    library = ctypes.CDLL(ctypes.util.find_library("m") or "ucrtbase")
    name = f"libm.{function}"
    binding.add_symbol(name, ctypes.cast(getattr(library, function), ctypes.c_void_p).value)
    return name


_COMPILING = threading.Lock()
_NAMES = (f"kernel{number}" for number in itertools.count())


@cache
def _compiler() -> tuple[Any, Any]:
    processor = host()
    target = binding.Target.from_triple(binding.get_process_triple())
    machine = target.create_target_machine(processor.name, processor.features, opt=2, jit=True)
    engine = binding.create_mcjit_compiler(binding.parse_assembly(""), machine)
    # Never freed: a pool thread may still be inside its code when Python exits.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(engine))
    engine.detach = engine.close = lambda: None
    return machine, engine


def _parsed(text: str, name: str) -> Any:
    machine = _compiler()[0]
    module = binding.parse_assembly(text.replace("@ENTRY", f"@{name}"))
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    return module


@cache
def _compile(text: str) -> int:
    (machine, engine), name = _compiler(), next(_NAMES)
    module = _parsed(text, name)
    passes = binding.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.run(module, binding.create_pass_builder(machine, binding.PipelineTuningOptions()))
    engine.add_module(module)
    engine.finalize_object()
    return int(engine.get_function_address(name))

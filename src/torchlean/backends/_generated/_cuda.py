"""A kernel as CUDA source, which is also plain C++ once CUDA's keywords are defined away."""

from torchlean.backends._generated._kernel import (
    HOST_ONLY,
    Instruction,
    Kernel,
    Unsupported,
    Variable,
)
from torchlean.backends._generated._wide import SoftFunctions
from torchlean.floats._float import is_format
from torchlean.storage._scalars import DType, type_name

ENTRY = "torchlean_kernel"

_TYPES = {"bool": "bool", "float32": "float", "float64": "double"}
_EXPRESSIONS = {
    **{"add": "{} + {}", "sub": "{} - {}", "mul": "{} * {}", "div": "{} / {}", "neg": "-{}"},
    **{"less": "{} < {}", "less_equal": "{} <= {}", "equal": "{} == {}"},
    **{"not": "!{}", "cast": "{}"},
}


def cuda_source(kernel: Kernel) -> str:
    """Compile it without contraction and without flushing subnormals."""
    return _Source(kernel).text()


class _Source:
    def __init__(self, kernel: Kernel) -> None:
        self._kernel, self._soft = kernel, SoftFunctions()

    def text(self) -> str:
        kernel = self._kernel
        parameters = [
            "long long count, long long patience, const char* constants",
            f"{self._type(kernel.dtype)}* results, bool* failed",
            *(f"const {self._type(x.dtype)}* input{n}" for n, x in enumerate(kernel.inputs)),
        ]
        lines = [f"{self._type(item.dtype)} {_name(item)};" for item in kernel.variables()]
        for constant in kernel.constants:
            kind = self._type(constant.dtype)
            lines += [f"{_name(constant)} = *(const {kind}*)constants;"]
            lines += [f"constants += (sizeof({kind}) + 7) / 8 * 8;"]
        body = ["long long turns = patience;"]
        body += [f"{_name(x)} = input{number}[i];" for number, x in enumerate(kernel.inputs)]
        for number, block in enumerate(kernel.blocks):
            body += [*[f"block{number}:"] * (number > 0), *map(self._statement, block)]
        lines += [
            "long long first = (long long)blockIdx.x * blockDim.x + threadIdx.x;",
            "for (long long i = first; i < count; i += (long long)gridDim.x * blockDim.x) {",
            *(f"  {line}" for line in body),
            "}",
        ]
        head = f'extern "C" __global__ void {ENTRY}({", ".join(parameters)}) {{'
        return "\n".join([*self._soft.definitions(), head, *(f"  {x}" for x in lines), "}\n"])

    def _type(self, dtype: DType) -> str:
        return self._soft.type(dtype) if is_format(dtype) else _TYPES[type_name(dtype)]

    def _statement(self, instruction: Instruction) -> str:
        op, target, operands, blocks, _ = instruction
        if target is not None:
            return f"{_name(target)} = {self._expression(instruction, target.dtype)};"
        success = " failed[i] = false;" * self._kernel.may_fail
        template = {
            "require": "if (!{0}) continue;",
            "fail": "continue;",
            "return": f"results[i] = {{0}};{success} continue;",
            "jump": "goto block{0};",
            "repeat": "if (--turns < 0) continue; goto block{0};",
            "branch": "if ({0}) goto block{1}; goto block{2};",
        }[op]
        return template.format(*map(_name, operands), *blocks)

    def _expression(self, instruction: Instruction, result: DType) -> str:
        op, _, operands, _, place = instruction
        source, names = operands[0].dtype, list(map(_name, operands))
        if op in HOST_ONLY:
            hint = "; write a product" * (op == "pow")
            raise Unsupported(f"{place}: a GPU's {op} has other bits than this function's{hint}")
        if (is_format(source) or is_format(result)) and not (op == "cast" and source is result):
            return self._soft.call(op, names, source, result, place)
        if op in _EXPRESSIONS:
            return _EXPRESSIONS[op].format(*names)
        suffix = "f" * (self._type(source) == "float")
        return f"{'fabs' if op == 'abs' else op}{suffix}({', '.join(names)})"


def _name(variable: Variable) -> str:
    return f"v{variable.number}"

"""`%` and `//` on floats, step for step as Python and NumPy compute them.

`kit` supplies `fmod`, `floor` and `copysign` for the operands' type.
"""

from typing import Any


def remainder(kit: Any, a: Any, b: Any) -> Any:
    rest = kit.fmod(a, b)
    if rest == 0:
        return kit.copysign(rest, b)
    return rest + b if (b < 0) != (rest < 0) else rest


def floor_divide(kit: Any, a: Any, b: Any) -> Any:
    if b == 0:
        return a / b
    rest = kit.fmod(a, b)
    quotient = (a - rest) / b
    if rest != 0 and (b < 0) != (rest < 0):
        quotient = quotient - 1
    if quotient == 0:
        return kit.copysign(quotient, a / b)
    whole = kit.floor(quotient)
    return whole + 1 if quotient - whole > 0.5 else whole

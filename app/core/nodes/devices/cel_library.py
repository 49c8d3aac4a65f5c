"""The CEL environment of device selectors: the standard functions, and Kubernetes' quantities and versions.

A quantity is held as a double, and a version as bytes that sort as versions do.
"""

import re
from collections.abc import Callable
from functools import cache
from typing import Any

from app.model.quantity import QuantityTooLarge, parse_quantity
from app.model.resources import CPU

_VERSION = re.compile(r"(\d{1,19})\.(\d{1,19})\.(\d{1,19})(?:-([0-9A-Za-z.-]+))?(?:\+[0-9A-Za-z.-]+)?")
_DIGITS = 20


def quantity(text: str) -> float:
    """Raises ValueError."""
    sign, size = (-1, text[1:]) if text.startswith("-") else (1, text)
    try:
        return sign * parse_quantity(CPU, size) / 1000
    except QuantityTooLarge:
        return sign * float(parse_quantity("", size))


def semver(text: str) -> bytes:
    """Raises ValueError."""
    if (parts := _VERSION.fullmatch(text)) is None:
        raise ValueError(f"{text[:64]!r} is not a semantic version")
    release = "".join(number.zfill(_DIGITS) for number in parts.group(1, 2, 3))
    names = parts[4].split(".") if parts[4] else ()
    pre_release = " ".join(f"0{name.zfill(_DIGITS)}" if name.isdecimal() else f"1{name}" for name in names)
    return (release + (pre_release or "~")).encode()


@cache
def environment() -> Any:
    """The library is loaded only now, so a cluster without devices never pays for it."""
    from cel_expr_python import cel
    from cel_expr_python.ext import ext_bindings, ext_optional, ext_strings

    text, whole, truth = cel.Type.STRING, cel.Type.INT, cel.Type.BOOL
    amount, version = cel.Type.DOUBLE, cel.Type.BYTES
    pairs, sums = [[amount, amount], [version, version]], [[amount, amount], [amount, whole]]

    def declare(name: str, result: Any, forms: list[list[Any]], run: Callable[..., object]) -> Any:
        overloads = [
            cel.Overload(f"{name}{index}", result, form, is_member=form[0] is not text, impl=run)
            for index, form in enumerate(forms)
        ]
        return cel.FunctionDecl(name, overloads)

    functions = [
        declare("quantity", amount, [[text]], quantity),
        declare("semver", version, [[text]], semver),
        declare("isSemver", truth, [[text]], lambda a: bool(_VERSION.fullmatch(a))),
        declare("compareTo", whole, pairs, lambda a, b: (a > b) - (a < b)),
        declare("isGreaterThan", truth, pairs, lambda a, b: a > b),
        declare("isLessThan", truth, pairs, lambda a, b: a < b),
        declare("add", amount, sums, lambda a, b: a + b),
        declare("sub", amount, sums, lambda a, b: a - b),
        declare("isInteger", truth, [[amount]], float.is_integer),
        declare("asInteger", whole, [[amount]], int),
        declare("asApproximateFloat", amount, [[amount]], float),
        declare("major", whole, [[version]], lambda a: int(a[:_DIGITS])),
        declare("minor", whole, [[version]], lambda a: int(a[_DIGITS : 2 * _DIGITS])),
        declare("patch", whole, [[version]], lambda a: int(a[2 * _DIGITS : 3 * _DIGITS])),
    ]
    return cel.NewEnv(
        variables={"device": cel.Type.Map(text, cel.Type.DYN)},
        extensions=[ext_bindings.ExtBindings(), ext_optional.ExtOptional(), ext_strings.ExtStrings()],
        functions=functions,
    )

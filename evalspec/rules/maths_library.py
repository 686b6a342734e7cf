"""Corrects math-verify in one point, and spares it work in two. Only the workers that compare mathematics use this."""

from typing import Any

import sympy
from antlr4 import PredictionMode  # type: ignore[import-untyped]
from latex2sympy2_extended.antlr_parser import PSParser  # type: ignore[import-untyped]
from math_verify import grader
from math_verify.grader import sympy_numeric_eq, sympy_symbolic_eq

# How far a rounded decimal may be from the value that it stands for, besides agreeing to six places.
_RELATIVE_ERROR = 1e-4
# These have a value at any point, which is quick to compute.
_ELEMENTARY = (sympy.AtomicExpr, sympy.Add, sympy.Mul, sympy.Pow, sympy.sin, sympy.cos, sympy.tan, sympy.log)

_parse_formula = PSParser.math


def adjust() -> None:
    """Its functions are replaced in place, since it calls them for each item of a set, an interval or a matrix."""
    grader.sympy_numeric_eq, grader.sympy_symbolic_eq, PSParser.math = _numeric_eq, _symbolic_eq, _parse_quickly


def _numeric_eq(a: Any, b: Any, *precision: int) -> bool:
    """The library rounds to six places, so that it finds all small numbers equal."""
    if not sympy_numeric_eq(a, b, *precision):
        return False
    if not (getattr(a, "is_number", False) and getattr(b, "is_number", False)):
        return True
    if a.has(sympy.UnevaluatedExpr) or b.has(sympy.UnevaluatedExpr):  # A percentage, which has two values.
        return True
    x, y = a.doit().evalf(30), b.doit().evalf(30)
    # Only a decimal that stands for a fraction or a root has been rounded.
    is_rounded = a.has(sympy.Float) != b.has(sympy.Float) and not (a.is_Integer or b.is_Integer)
    error = _RELATIVE_ERROR if is_rounded else 1e-14
    return bool(x == y or abs(x - y) <= error * max(abs(x), abs(y)))


def _symbolic_eq(a: Any, b: Any) -> bool:
    """No simplifying, which is slow, makes formulas equal whose values differ at some point."""
    if _is_elementary(a) and _is_elementary(b):
        symbols = sympy.ordered(a.free_symbols | b.free_symbols)
        point = {symbol: sympy.Rational(37, 53 + number) for number, symbol in enumerate(symbols)}
        x, y = a.evalf(30, subs=point), b.evalf(30, subs=point)
        if x.is_finite and y.is_finite and abs(x - y) > _RELATIVE_ERROR * max(abs(x), abs(y), 1):
            return False
    return bool(sympy_symbolic_eq(a, b))


def _is_elementary(form: Any) -> bool:
    parts = sympy.preorder_traversal(form)
    return all(isinstance(part, _ELEMENTARY) and (not part.is_Pow or part.exp.is_number) for part in parts)


def _parse_quickly(parser: Any) -> Any:
    """ANTLR's SLL mode gives the same tree as its full mode, or else an error."""
    parser.getTokenStream().fill()  # A second try would go on after an unknown command, as if it were not there.
    try:
        parser._interp.predictionMode = PredictionMode.SLL
        return _parse_formula(parser)
    except Exception:  # The library's syntax errors have no class of their own.
        parser.reset()
        parser._interp.predictionMode = PredictionMode.LL
        return _parse_formula(parser)

"""What spares SymPy work gives just what the full path gives."""

import random

import pytest
import sympy
from latex2sympy2_extended.latex2sympy2 import _Latex2Sympy
from math_verify.grader import sympy_symbolic_eq
from project import needs_shared, shared_rows, some_and_all

from evalspec.rules import integers, maths, maths_library

REPLIES = [
    "{}",
    "${}$.",
    "So $\\boxed{{{}}}$.",
    "#### {}",
    "**Answer:** {}\n\nCheck: 2 + 2 = 4",
    '{{"answer": {}}}',
    "It is \\boxed{{7}}. The answer is ${}$.",
    "The answer is not {}.",
    "$\\boxed{{7}}$ and $\\boxed{{{}}}$",
    "The answer is {} because 2 is even.",
]
SHAPES = ["{}+{}", "{}-{}", "({})({})", "\\frac{{{}}}{{{}}}", "({})^2+{}", "\\sqrt{{{}}}{}", "\\sin({})+{}"]


def formula(rng, depth):
    if not depth:
        return rng.choice(["x", "y", "1", "2", "0.5", "\\pi"])
    return rng.choice(SHAPES).format(formula(rng, depth - 1), formula(rng, rng.randrange(depth)))


def settled_without_sympy(cases):
    """How many were, once each of them is known to be as in the full path."""
    count = 0
    for reply, ideal, options in cases:
        if quick := integers.compare(reply, [ideal], **options):
            assert quick == maths.compare(reply, [ideal], **options), (reply, ideal, options)
            count += 1
    return count


def test_integers_are_compared_as_sympy_would():
    rng, cases = random.Random(0), []
    for _ in range(500):
        size = rng.randrange(10 ** rng.randrange(14))
        given, ideal = (rng.choice(["", "", "-", "0", "-0"]) + str(size + rng.randrange(2)) for _ in range(2))
        options = {"is_extracted": rng.random() < 0.2, "is_cut_off": rng.random() < 0.3}
        cases.append((rng.choice(REPLIES).format(given), rng.choice([ideal, f"${ideal}$"]), options))
    assert settled_without_sympy(cases) > 200


@needs_shared
@some_and_all(20)
def test_real_integers_are_compared_as_sympy_would(step):
    names = ("math/processbench.jsonl", "math/hardverify.jsonl", "math-l5/o1_mini.jsonl")
    rows = [row for name in names for row in shared_rows(name)][::step]
    cases = [(row["prediction"], row["answer"], {"is_extracted": False}) for row in rows]
    assert settled_without_sympy(cases) > len(rows) / 3


def test_a_formula_with_an_unknown_command_is_not_read_in_part():
    assert maths._formula(r"\forall x > 0, 3^x \geq x").forms == [r"\forall x > 0, 3^x \geq x"]


@pytest.mark.parametrize("count", [2, pytest.param(150, marks=pytest.mark.slow)])
def test_formulas_are_parsed_and_told_apart_as_the_library_would(count):
    rng = random.Random(0)
    for text in ["5r^5", "(1,x]", *(formula(rng, 2) for _ in range(count))]:  # the first needs the parser's full mode
        quick, full = (_Latex2Sympy().create_parser(text) for _ in range(2))
        assert quick.math().toStringTree(recog=quick) == maths_library._parse_formula(full).toStringTree(recog=full)
        value = maths._formula(text).forms[0]
        if isinstance(value, sympy.Expr):
            for other in (sympy.expand(value.doit()), value + sympy.Rational(1, 10**9), value * 2):
                assert maths_library._symbolic_eq(value, other) == sympy_symbolic_eq(value, other), (value, other)

"""match with extract: choice, which only ever gives a letter."""

import pytest

from evalspec.compiler import compile_spec
from evalspec.support.errors import EvalspecError

SPEC = "template: match\ngrading: {extract: choice}\n"


@pytest.mark.parametrize("ideal", [2, "2", "Paris", "AB"])
def test_an_ideal_that_no_letter_matches_is_refused(project, ideal):
    spec = project.path / project.spec([{"input": "Q", "ideal": ideal}], SPEC)
    with pytest.raises(EvalspecError, match="can never match the letter"):
        compile_spec(spec, dry=True)


def test_a_letter_among_the_alternatives_is_enough(project):
    rows = [{"input": "Q", "ideal": ideal} for ideal in ("B", " C ", ["Paris", "A"])]
    assert len(compile_spec(project.path / project.spec(rows, SPEC), dry=True).samples) == 3

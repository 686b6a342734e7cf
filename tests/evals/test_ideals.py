"""Ideals that a rule for text would misread are compared by value, or refused until the spec says what they are."""

import csv
import io

import pytest

from evalspec.core.records import Sample
from evalspec.data.ideals import LATEX, LIST, NUMBER, ambiguous_ideals

ODD = ["025", r"\frac{1}{2}", '["Lima", "Lima City"]']
BY_VALUE = [
    ("18.0", "18", True),
    ("18.0", "**18.00** eggs", True),
    ("18.0", "18.5", False),
    ("18.0", "180", False),
    ("3.0", "3.0.1", False),
    ("1,000", "1000", True),
    ("1,000", "1", False),
    ("$2.50", "$2.5", True),
    ("50%", "50 percent", True),
    ("50%", "5%", False),
    ("50%", "0.5%", False),
    ("TRUE", "True", True),
    ("false", "FALSE.", True),
    ("TRUE", "false", False),
    ("Paris", "PARIS", False),
]


def grades(project, template, cases, *overrides):
    sheet = io.StringIO()
    rows = [(f"q{n}", ideal, reply) for n, (ideal, reply, _) in enumerate(cases)]
    csv.writer(sheet).writerows([("input", "ideal", "prediction"), *rows])
    files = project.write("spec.yaml", f"template: {template}\n"), project.write("rows.csv", sheet.getvalue())
    graded = project.rows(project.json("grade", *files, *overrides))
    return [(row["ideal"], row["prediction"], row["correct"]) for row in graded]


@pytest.mark.parametrize(("template", "more"), [("match", [("50%", "0.5", True)]), ("includes", [])])
def test_a_cell_with_one_value_is_compared_by_it(project, template, more):
    assert grades(project, template, BY_VALUE + more) == BY_VALUE + more


def test_an_extracted_number_is_compared_as_one(project):
    cases = [("025", "It is 25.", True), ("2.50", "She pays $2.5.", True), ("025", "It is 250.", False)]
    assert grades(project, "match", cases, "grading.extract=number") == cases


def test_doubtful_ideals_are_refused_together(project):
    refusal = project("validate", project.spec([{"input": "q", "ideal": ideal} for ideal in ODD]), code=2).stderr
    for line, fix in enumerate(["grading.mode: number", "grading.mode: math", "fromjson"], 1):
        assert any(f"data.jsonl:{line}:" in message and fix in message for message in refusal.splitlines())


@pytest.mark.parametrize("template", ["match", "includes"])
def test_with_a_mode_they_are_meant_as_written(project, template):
    cases = [*((ideal, ideal, True) for ideal in ODD), ("025", "25", False)]
    assert grades(project, template, cases, "grading.mode=prefix") == cases


def test_a_large_set_is_not_refused_for_a_few_odd_rows(project):
    rows = [{"input": f"q{n}", "ideal": ideal} for n, ideal in enumerate(ODD + ["Paris"] * 97)]
    assert "(1 of 100 rows)" in project("validate", project.spec(rows)).stderr


@pytest.mark.parametrize(
    ("ambiguity", "ideals"),
    [
        (NUMBER, ["025", "07", "2.50", "3.10", "1E+06"]),
        (LATEX, [r"2\sqrt{3}", r"\pi", r"45^\circ", "$x+1$", "x^{2}"]),
        (LIST, ["['a', 'b']", "[1, 2]", ' ["a"] ']),
        (
            None,
            ["0", "0.5", "18.0", "02134", "$5", "[citation needed]", r"C:\new\pictures", r"\boxed", 2.5, ["a", "b"]],
        ),
    ],
    ids=["number", "latex", "list", "plain"],
)
def test_which_ideals_are_doubtful(ambiguity, ideals):
    for ideal in ideals:
        found = ambiguous_ideals([Sample("1", "q", ideal, {})], (LIST, NUMBER, LATEX))
        assert [odd.ambiguity for odd in found] == ([ambiguity] if ambiguity else []), ideal

"""grading.mode: math, through its worker processes."""

import json

import pytest
from project import SHARED, needs_shared, shared_rows

SPEC = "template: match\ngrading: {mode: math}\n"

# The ideal, what the reply has in its box, and whether that is right.
BOXES = [
    ("025", "25", True),
    (r"\frac13", "0.333333", True),
    (r"\frac13", "0.33", False),
    (r"2\sqrt{3}", "2√3", True),
    (r"2\sqrt{3}", "2", False),
    ("1.25", "1¼", True),
    (r"10\%", "10", True),
    ("0.1", r"10\%", True),
    ("[1,2]", r"1 \le x \le 2", True),
    ("(1,2)", "(2,1)", False),
    ("3", r"3 \text{ or } 4", False),
    ("1,2", r"2}, \boxed{1", True),
    ("5", r"5 \text{ cm}", True),
    ("52_8", "52_{8}", True),
    # The library alone passes all of these.
    ("0.0000001", "0.0000002", False),
    ("(1,0.0000001)", "(1,0.0000002)", False),
    ("1", "0.9999999", False),
    ("2^{-100}", "2^{-101}", False),
    ("52_8", "52", False),
    ("52", "52_8", False),
    ("2", "2t", False),
    ("x + c", "x + d", False),
    ("5", r"5 \text{ million}", False),
    (r"5 \text{ cm}", r"5 \text{ m}", False),
    (r"4:30 \text{ p.m.}", r"4:30 \text{ a.m.}", False),
    ("east", "seat", False),
    (r"4 \text{ red}, 6 \text{ blue}", r"4 \text{ red}, 5 \text{ blue}", False),
    # Numbers too long to compute are settled by their size.
    ("12", "2024^{2024^{2024}}", False),
    ("1", "9^{9^{9^9}}", False),
    ("0", r"\frac{1}{9^{9^9}}", False),
    ("12", "(10^{10})!", False),
    ("12", "e^{e^{e^{10}}}", False),
    ("12", r"\binom{10^9}{10^8}", False),
    ("(1,2)", "(1, 3^{3^{3^3}} + 1)", False),
    ("2^{2^{100}}", "4^{2^{99}}", True),
    ("2^{2^{100}}", "2^{2^{101}}", False),
    ("65536", "2^{2^{2^2}}", True),
    ("1", "1^{2024^{2024}}", True),
    # Plus-or-minus is both values.
    ("2,-2", r"x = \pm 2", True),
    ("2", "±2", False),
    ("-2", "+/-2", False),
    (r"1 \pm \sqrt{2}", r"1-\sqrt2, 1+\sqrt2", True),
    (r"\{-2, 1+\sqrt5, 1-\sqrt5\}", r"\{1 \pm \sqrt{5}, -2\}", True),
    ("(1,0),(-1,0)", r"(\pm 1, 0)", True),
    ("(1,-2),(-1,2)", r"(\pm 1, \mp 2)", True),
    (r"\frac{1}{2}", r"\pm\frac{1}{2}", False),
    # Times of day, repeats and denials.
    ("2:30", r"\text{1:15}", False),
    (r"2:30 \text{ pm}", r"1:15 \text{ pm}", False),
    ("09:05", "9:05", True),
    ("10:15", "2:3", True),
    ("2,2,7", "7, 2, 2", True),
    ("2,2,7", "2,7,7", False),
    ("2,2,7", r"2}$, $\boxed{2}$ and $\boxed{7", True),
    ("-1,-1", "-1", False),
    ("1,000,000", "10^6", True),
    (r"\{2,2,7\}", r"\{2,7\}", True),
    ("4", r"\text{not } 4", False),
    ("4", r"x \neq 4", False),
    ("7", "x = 7", True),
]
UNBOXED = [
    (r"\frac{\pi}{3}", r"\dfrac{\pi}{3}", True),
    ("18", "She has 18 eggs.", True),
    (r"\sqrt{8}", r"Since $a = 2$, the answer is $2\sqrt{2}$.", True),
    ("6", "With $T = 3$ the product of the digits of $N$ is **6**.", True),
    ("6", "I cannot tell.", False),
    (r"\frac12", '{"reasoning": "We have $x = 3$.", "answer": "\\\\frac{1}{2}"}', True),
    (r"\sqrt2", '{"answer": "\\\\sqrt{2}", "reasoning": "Since $x^2 = 2$."}', True),
    ("28", "**Answer**: 28\n\nCheck: $28 / 4 = 7$", True),
    ("5", r"At first \boxed{4}. That was a slip. Final answer: 5", True),
    ("4", "We have $2 + 2 = 4$, but the answer isn't $4$.", False),
    ("4", "It cannot be 4.", False),
    ("4", "4 is not the answer.", False),
    ("4", r"The answer is not \boxed{4}.", False),
    ("4", r"The answer is not $\boxed{4}$.", False),
    ("4", "The answer is **not** 4.", False),
    ("4", "The answer is definitely not 4", False),
    ("5", "The answer is 5, not 4.", True),
    ("5", "The answer is not 4, it is 5.", True),
    ("4", "As $y$ is not 4, we get $x = 4$.", True),
    ("4", "The answer is 3 or 4.", False),
    ("4", "The answer is 4 because 2+3 is 5.", True),
    ("4", "So $x = 4$. I hope this answer is helpful", True),
    ("4", "$\\boxed{4}$\n\nAnswer: B", True),
    ("x+1", '{"answer": "x+1", "reasoning": "The answer is 3 plus x - 2."}', True),
    ("3", "The roots are ±3.", False),
    ("3,-3", "The roots are ±3.", True),
    ("3,-3", r"So we get $x = \pm 3$ in the end.", True),
    ("1:15", "They meet at 3:45.", False),
    ("3:45", "They meet at 3:45.", True),
]


def test_formulas_are_compared_as_mathematics(project):
    cases = [(ideal, f"So it is $\\boxed{{{box}}}$.", right) for ideal, box, right in BOXES] + UNBOXED
    rows = [{"input": f"q{n}", "ideal": ideal, "prediction": reply} for n, (ideal, reply, _) in enumerate(cases)]
    summary = project.json("grade", project.write("spec.yaml", SPEC), project.write("rows.jsonl", rows))
    graded = project.rows(summary)
    assert [(row["ideal"], row["prediction"], row["correct"]) for row in graded] == cases
    assert graded[0]["extracted"] == "25"


@pytest.mark.slow
def test_a_comparison_that_runs_out_of_time_is_ungraded(project):
    rows = [{"input": "q", "ideal": "x", "prediction": r"\boxed{\sum_{k=1}^{10^9} \sqrt{k}^{k} + (x+y+z)^{900}}"}]
    summary = project.json("grade", project.write("spec.yaml", SPEC), project.write("rows.jsonl", rows), code=3)
    assert list(summary["causes"]) == ["comparing it as mathematics ran out of time (5 s)"]


def test_equal_formulas_vote_together(project):
    replies = [r"\boxed{3}", r"\boxed{0.5}", r"\boxed{\dfrac{1}{2}}"]
    files = [
        project.write(f"{n}.jsonl", [{"input": "q", "ideal": "1/2", "prediction": reply}])
        for n, reply in enumerate(replies)
    ]
    assert project.json("grade", project.write("spec.yaml", SPEC), *files)["metrics"]["majority@3"] == 1


@needs_shared
@pytest.mark.parametrize(("step", "agreement"), [(25, 0.95), pytest.param(1, 0.98, marks=pytest.mark.slow)])
def test_real_solutions_are_graded_as_they_were_labelled(project, step, agreement):
    labelled = [json.loads(line) for line in (SHARED / "math" / "processbench.jsonl").read_bytes().splitlines()][::step]
    rows = [
        {"id": row["id"], "input": "q", "ideal": row["answer"], "prediction": row["prediction"]} for row in labelled
    ]
    summary = project.json("grade", project.write("spec.yaml", SPEC), project.write("rows.jsonl", rows))
    grades = {row["id"]: row["correct"] for row in project.rows(summary)}
    assert sum(grades[row["id"]] == row["correct"] for row in labelled) >= agreement * len(labelled)
    assert sum(grades[row["id"]] and not row["correct"] for row in labelled) <= 4


@needs_shared
@pytest.mark.parametrize(("step", "disputes"), [(10, 0), pytest.param(1, 3, marks=pytest.mark.slow)])
def test_an_answer_key_in_json_is_the_result(project, step, disputes):
    rows = shared_rows("math-l5/o1_mini.jsonl")[::step]
    summary = project.json("grade", project.write("spec.yaml", SPEC), project.write("rows.jsonl", _answers(rows)))
    grades = {row["id"]: row["correct"] for row in project.rows(summary)}
    assert sum(grades[row["id"]] != row["official"] for row in rows) <= disputes


def _answers(rows):
    return [{"id": row["id"], "input": "q", "ideal": row["answer"], "prediction": row["prediction"]} for row in rows]

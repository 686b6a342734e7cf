"""What is reused, what is paid for again, and what the result says about it."""

import asyncio
import json
import logging

import pytest
from project import add, compare_sections, model, sums

import evalspec

MINE = """
from evalspec import Eval

calls = []

class Near(Eval):
    reuse_grades = True

    def grade(self, sample, answer):
        return abs(int(answer.text) - int(sample.ideal)) <= sample.row["tol"]

class Clashing(Eval):
    def grade(self, sample, answer):
        self.recorder.record(accuracy=1, gap=1)
        self.recorder.record(gap=2)
        return False

def zero(messages):
    calls.append(messages)
    return "0"
"""
JUDGED = """
from evalspec import Eval

class Judged(Eval):
    async def grade(self, sample, answer):
        votes = [await self.ask_judge(f"Is {answer.text} even?") for _ in range(2)]
        return votes.count("yes") / 2
"""


@pytest.fixture(autouse=True)
def in_project(project, monkeypatch):
    monkeypatch.chdir(project.path)
    monkeypatch.setattr(logging.getLogger("evalspec"), "propagate", True)
    project.write("reusing.py", MINE + f"# {project.path}")


def test_a_column_that_only_a_users_class_reads_is_part_of_the_grade(project):
    def run(tolerance):
        spec = project.spec([row | {"tol": tolerance} for row in sums(4)], "template: reusing:Near\n")
        return evalspec.run(spec, ["model=python:reusing:zero"], reuse=True)

    strict, loose = run(0), run(10)
    assert strict.path != loose.path
    assert [evalspec.load_run(each.path).summary["metrics"]["accuracy"] for each in (strict, loose)] == [0.25, 1]


def test_a_judge_is_asked_again_exactly_when_its_request_changes(project, serve):
    judge = serve(lambda request: f"Verdict: {request.last.split()[-1]}")
    project.write("p.jinja", "{{ answer }}{% if answer == '0' %} {{ row.rubric }}{% endif %}")

    def run(rubric, labels, note=""):
        rows = [row | {"rubric": rubric, "note": note} for row in sums(3)]
        spec = project.spec(rows, f"template: judge\njudge: {{prompt: p.jinja, labels: {labels}}}\n")
        summary = evalspec.run(
            spec, ["model=python:reusing:zero", *model(judge, "j", "judge.model")], reuse=True
        ).summary
        return summary["headline"]["value"], len(judge.requests), summary["usage"]["judge"]["requests"]

    assert run("Good", "{Good: 1, Poor: 0}") == (1, 3, 3)
    assert run("Poor", "{Good: 1, Poor: 0}") == (0, 6, 3)
    assert run("Poor", "{Good: true, Poor: false}") == (0, 6, 3)
    assert run("Poor", "{Good: true, Poor: 0.25}", note="edited") == (0.25, 6, 3)
    assert len(judge.pings) == 1


def test_a_users_class_asks_the_judge_once_and_is_charged_for_it(project, serve):
    judge = serve(lambda request: "<think>no</think>yes" if len(judge.requests) % 2 else "no")
    project.write("judged.py", JUDGED)
    spec = project.spec(sums(3), "template: judged:Judged\nconcurrency: 1\n")
    for _ in range(2):
        summary = evalspec.run(
            spec, ["model=python:reusing:zero", *model(judge, "j", "judge.model")], reuse=True
        ).summary
        assert (summary["headline"]["metric"], summary["headline"]["value"]) == ("score", 0.5)
        assert summary["usage"]["judge"]["requests"] == len(judge.requests) == 6
    assert len(judge.pings) == 1


def test_a_python_model_is_asked_only_for_its_further_rollouts(project):
    spec = project.spec(sums(4))
    evalspec.run(spec, ["model=python:reusing:zero"])
    summary = evalspec.run(spec, ["model=python:reusing:zero", "rollouts=3"], reuse=True).summary
    assert (summary["counts"]["reused"], len(__import__("reusing").calls)) == (4, 12)


def test_a_recorded_value_that_cannot_count_is_named(project, caplog):
    summary = evalspec.run(project.spec(sums(2), "template: reusing:Clashing\n"), ["model=python:reusing:zero"]).summary
    assert (summary["metrics"]["accuracy"], summary["metrics"]["gap"]) == (0, 2)
    assert caplog.text.count('"accuracy" is not averaged') == caplog.text.count('"gap" is recorded twice') == 1


@pytest.mark.parametrize("varied", ["system=A,B", "sampling.temperature=0,1"])
def test_a_sweep_over_what_the_model_never_gets_is_refused(project, varied):
    rows = [{"input": [{"role": "system", "content": "Add."}, {"role": "user", "content": "0+0"}], "ideal": "0"}]
    assert "fits no job" in project("run", project.spec(rows), "model=python:reusing:zero", "-m", varied, code=2).stderr


def test_jobs_with_the_same_answers_are_not_called_tied(project):
    result = project("run", project.spec(sums(1)), "model=python:reusing:zero", "-m", "seed=1,2")
    assert "Varying seed changes no request" in result.stderr
    assert "same answers as" in result.stdout and "tied" not in result.stdout


@pytest.mark.slow
def test_shards_of_two_orders_never_ask_one_question_twice(project, serve):
    async def slow(request):
        await asyncio.sleep(0.3)
        return add(request)

    endpoint = serve(slow)
    launcher = ["hydra/launcher=joblib", "hydra.launcher.n_jobs=4"]
    result = project(
        "run", project.spec(sums(12)), *model(endpoint), "-m", "shard=1/2,2/2", "seed=1,2", *launcher, "--json"
    )
    assert len(endpoint.requests) == 12
    for printed in map(json.loads, result.stdout.splitlines()):
        assert evalspec.load_run(printed["path"]).summary["metrics"] == printed["metrics"]


def test_a_run_with_no_new_answer_says_so(project, serve):
    command = ["run", project.spec(sums(2)), *model(serve(add))]
    assert "No answer is new" not in project(*command).stdout
    last = project(*command).stdout.splitlines()[-1]
    assert last.startswith("No answer is new: all are ") and " old" in last and "model.label" in last


@pytest.mark.slow
def test_a_file_that_lacks_questions_is_partial_and_fails_a_gate(project):
    spec, answered = project.spec(sums(400)), [row | {"prediction": row["ideal"]} for row in sums(400)]
    project.write("all.jsonl", answered)
    project.write("half.jsonl", answered[:200])
    whole, half = project.json("grade", spec, "all.jsonl"), project("grade", spec, "half.jsonl", "--json", code=3)
    assert "No file answers 200" in half.stderr
    part = json.loads(half.stdout)
    assert (whole["counts"]["unanswered"], part["counts"]["unanswered"]) == (0, 200)
    assert "[partial]" in project("show", part["path"]).stdout
    assert project.json("compare", whole["path"], part["path"], "--gate", "0.1", code=1)["gate"]["lowest"] < -0.5
    assert project.json("compare", part["path"], whole["path"], "--gate", "0.1")["gate"]["passed"]


def test_a_verdict_cut_short_by_the_budget_is_paid_once(project, serve):
    judge = serve(lambda request: compare_sections(request) if len(request.body["messages"]) > 1 else "Hmm.")
    spec, arguments = (
        project.spec(sums(1), "template: judge\n"),
        [*model(serve(add)), *model(judge, "j", "judge.model")],
    )
    stopped = evalspec.run(spec, [*arguments, "budget.tokens=30"]).summary
    assert (stopped["counts"]["pending"], stopped["usage"]["judge"]["requests"]) == (1, 1)
    done = evalspec.run(spec, arguments).summary
    assert (done["metrics"]["accuracy"], done["usage"]["judge"]["requests"], len(judge.requests)) == (1, 2, 2)


def test_records_of_format_1_are_not_written_again(project, serve):
    command = "run", project.spec(sums(2)), *model(serve(add))
    project(*command)
    [grades] = project.path.rglob("grades.jsonl")
    grades.write_text(old := grades.read_text().replace('"format":2', '"format":1'))
    project(*command)
    assert grades.read_text() == old and '"format":1' in old

"""A user's class or function as the template or as a check, with settings of its own."""

import json
import logging

import pytest
from project import add, model, needs_sandbox, sums

import evalspec

MINE = """
import re
from pathlib import Path
from typing import ClassVar, Literal

from evalspec import Eval

class Near(Eval):
    tolerance: float = 0.5
    side: Literal["both", "above"] = "both"
    pattern: re.Pattern = re.compile("x")
    seen: ClassVar[list] = []

    def grade(self, sample, answer):
        gap = float(answer.text) - float(sample.ideal)
        self.recorder.record(gap=gap)
        return abs(gap) <= self.tolerance and (self.side == "both" or gap >= 0)

class Listed(Eval):
    words: Path
    needs_ideal = False

    def grade(self, sample, answer):
        return answer.text in self.words.read_text().split()

class Costly(Eval):
    reuse_grades = True

    def grade(self, sample, answer):
        with open("calls.txt", "a") as calls:
            calls.write("x")
        return True

class Twice(Eval):
    again: str = "Sure?"

    async def eval_sample(self, sample, rng):
        first = await self.ask(sample.messages)
        second = await self.ask([{"role": "user", "content": f"{self.again} {sample.question}"}])
        return first.text == second.text

def is_short(sample, answer):
    return len(answer.text) < 2

async def half(sample, answer):
    return 0.5

def of_one(answer):
    return True
"""


@pytest.fixture(autouse=True)
def in_project(project, monkeypatch):
    monkeypatch.chdir(project.path)
    monkeypatch.setattr(logging.getLogger("evalspec"), "propagate", True)
    project.write("users.py", MINE + f"# {project.path}")


@pytest.fixture
def off_by_one(serve):
    return serve(lambda request: str(int(add(request)) + 1))


def test_a_setting_comes_from_the_spec_and_makes_a_run_of_its_own(project, off_by_one):
    command = ("run", project.spec(sums(2), "template: users:Near\n"), *model(off_by_one), "--json")
    jobs = list(map(json.loads, project(*command, "-m", "settings.tolerance=0.5,1").stdout.splitlines()))
    assert [job["headline"]["value"] for job in jobs] == [0, 1]
    assert jobs[0]["path"] != jobs[1]["path"] and len(off_by_one.requests) == 2


@pytest.mark.parametrize(
    ("template", "settings", "told"),
    [
        ("users:Near", "{tolerence: 1}", r'spec.yaml:3: .*Did you mean "(settings\.)?tolerance"'),
        ("users:Near", "{tolerance: wide}", "spec.yaml:3: .*must be a number"),
        ("users:Near", "{side: abve}", 'Did you mean "above"'),
        ("users:Near", "{pattern: y}", "unknown key"),
        ("users:Listed", "{}", "settings.words is missing"),
        ("users:is_short", "{limit: 1}", "unknown key"),
        ("users:of_one", "{}", "a sample and an answer"),
        ("match", "{tolerance: 1}", "settings has no effect"),
    ],
)
def test_a_mistake_in_the_settings_is_refused(project, off_by_one, template, settings, told):
    spec = project.spec(sums(1), f"template: {template}\nsettings: {settings}\n")
    with pytest.raises(evalspec.EvalspecError, match=told):
        evalspec.run(spec, model(off_by_one))
    assert not off_by_one.requests


def test_a_function_needs_no_ideal(project, serve):
    spec = project.spec([{"input": row["input"]} for row in sums(10)], "template: users:is_short\n")
    assert evalspec.run(spec, model(serve(add))).summary["headline"]["value"] == 0.5


def test_a_check_is_any_template_and_keeps_its_metrics(project, off_by_one):
    project.write("words.txt", "1 3")
    checks = """template: checks
checks:
  - {name: near, template: "users:Near", settings: {tolerance: 1}}
  - {name: listed, template: "users:Listed", settings: {words: words.txt}, where: "ideal != '0'", negate: true}
  - {name: half, template: "users:half", weight: 2}
  - {name: words, template: translation}
  - {name: loose, template: fuzzy}
"""
    run = evalspec.run(project.spec(sums(3), checks), [*model(off_by_one), "metric=check:near:gap"])
    wanted = {"check:near": 1, "check:near:gap": 1, "check:listed": 0.5, "check:half": 0, "check:loose:f1": 0}
    wanted |= {"check:words:chrf": 0, "check:words:bleu": 0}
    assert {name: run.summary["metrics"][name] for name in wanted} == wanted
    assert evalspec.load_run(run.path).summary["metrics"] == run.summary["metrics"]


def test_a_mistake_in_a_checks_settings_names_its_line(project, off_by_one):
    spec = project.spec(
        sums(1), "template: checks\nchecks:\n  - {name: a, template: 'users:Near', settings: {sid: 1}}\n"
    )
    with pytest.raises(evalspec.EvalspecError, match=r"spec.yaml:4: .*side"):
        evalspec.run(spec, model(off_by_one))


def test_a_costly_check_is_not_run_again_when_another_changes(project, off_by_one):
    for limit in (5, 5, 6):
        checks = f"[{{name: a, template: 'users:Costly'}}, {{name: b, assert: answer | length < {limit}}}]"
        evalspec.run(project.spec(sums(2), f"template: checks\nchecks: {checks}\n"), model(off_by_one))
    assert (project.path / "calls.txt").read_text() == "xx"


@needs_sandbox
def test_a_code_check_keeps_its_grade(project, serve):
    rows = [{"input": "Write f.", "tests": "import time\nassert f() == 2, time.time_ns()"}]
    spec = project.spec(rows, "template: checks\nchecks: [{name: runs, template: code}]\n")
    endpoint = serve(lambda _: "def f():\n    return 1")
    first, second = ([row["reason"] for row in evalspec.run(spec, model(endpoint)).rows()] for _ in range(2))
    assert "AssertionError" in first[0] and first == second


def test_a_class_that_asks_for_itself_pays_only_for_its_changed_requests(project, serve):
    spec, endpoint = project.spec(sums(2), "template: users:Twice\n"), serve(add)
    runs = [evalspec.run(spec, [*model(endpoint), f"settings.again={word}"]) for word in ("Sure", "Sure", "Really")]
    assert len(endpoint.requests) == 6
    assert [run.summary["usage"]["model"]["requests"] for run in runs] == [4, 4, 4]
    assert [run.summary["counts"]["reused"] for run in runs[:2]] == [0, 2]
    assert all("Sure" in row["prompt"][0]["content"] for row in evalspec.load_run(runs[0].path).rows())


def test_a_grader_has_the_usual_event_loop_whose_children_can_open_their_input(project):
    project.write(
        "mine.py",
        "import asyncio\n"
        "async def echoes(sample, answer):\n"
        "    child = await asyncio.create_subprocess_exec('cat', '/dev/stdin', stdin=-1, stdout=-1)\n"
        "    return (await child.communicate(b'x'))[0] == b'x'\n",
    )
    spec = project.spec([{"input": "q", "prediction": "a"}], "template: mine:echoes\n")
    summary = project.finish(project.start("grade", spec, "data.jsonl", "--json")).stdout
    assert json.loads(summary)["metrics"]["accuracy"] == 1


@pytest.mark.parametrize("score", [0.9999999999999999, 1.0000000000000002])
def test_a_score_that_only_rounding_parts_from_1_is_right(project, serve, score):
    project.write("mine.py", f"def weighed(sample, answer):\n    return {score}\n")
    summary = project.json("run", project.spec(sums(1), "template: mine:weighed\n"), *model(serve(add)))
    assert (summary["metrics"]["accuracy"], summary["metrics"]["score"]) == (1, 1)

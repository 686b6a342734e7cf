"""What a summary makes of unanswered questions, of the names of groups, and of what servers report."""

import json
import runpy

import pytest
from endpoint import chat
from project import ROOT, add, model, number_in, sums
from recorded import grade_in, marked

from evalspec.report.boards import boards
from evalspec.report.overview import Overview
from evalspec.results.summary import summarize
from evalspec.store.run import open_run, open_runs


@pytest.fixture
def grade(project):
    project.write("all.jsonl", sums(100))
    return lambda name, marks, *more: grade_in(project)(name, [marked(marks)], f"data={project.path}/all.jsonl", *more)


def test_ten_answers_to_a_hundred_questions_are_incomplete(project):
    answers = project.write("ten.jsonl", marked("1" * 8 + "00"))
    summary = project.json("grade", project.spec(sums(100)), answers, "--min", "0.5", code=3)
    assert (summary["status"], summary["counts"]["unanswered"], summary["headline"]["value"]) == ("incomplete", 90, 0.8)
    assert summary["bounds"] == pytest.approx([0.08, 0.98]) == summary["headline"]["bounds"]
    assert 'errors="1"' in project("export", summary["path"], "--format", "junit").stdout


def test_unanswered_questions_count_as_wrong_in_a_ranking(grade):
    table = Overview(boards(open_runs([grade("lucky", "1" * 60), grade("whole", "1" * 70 + "0" * 30)])))
    (_, column, lucky), _ = table.taken()
    assert (lucky.standing, column.mark("whole")) == (pytest.approx(0.6), "best") and "incomplete" in lucky.tags


@pytest.mark.parametrize(("a", "b", "code"), [(70, 70, 1), (100, 70, 1), (70, 100, 0)])
def test_unanswered_questions_count_against_the_candidate_in_a_gate(project, grade, a, b, code):
    project("compare", grade("a", "1" * a), grade("b", "1" * b), "--gate", "0.1", code=code)


def test_a_macro_averages_bounds_allow_for_a_group_that_is_unanswered(project):
    rows = [row | {"kind": "last" if number == 99 else "most"} for number, row in enumerate(marked("1" * 100))]
    data = project.write("all.jsonl", [{key: row[key] for key in ("input", "ideal", "kind")} for row in rows])
    run = grade_in(project)("m", [rows[:99]], f"data={data}", "group_by=kind", "metric=macro:kind")
    assert summarize(open_run(run)).headline.bounds[0] <= 0.5


def test_a_routers_hosts_are_named_and_its_cost_goes_before_the_price(project, serve):
    def routed(request):
        body = chat(add(request)) | {"provider": ["Alpha", "Beta"][number_in(request) % 2]}
        return body | {"usage": body["usage"] | {"cost": 0.25}}

    project.env |= {"OPENROUTER_BASE_URL": serve(routed).url, "OPENROUTER_API_KEY": "none"}
    command = ["run", project.spec(sums(4)), "model=openrouter:lab/m", "model.price={input: 1, output: 1}"]
    summary = project.json(*command)
    assert (summary["provenance"]["model"]["hosts"], summary["usage"]["model"]["usd"]) == (["Alpha", "Beta"], 1)
    assert "Alpha, Beta" in project(*command).stdout


def test_a_malformed_call_is_shown_as_that_and_not_as_a_missing_answer(project, serve):
    row = {"input": "Look.", "ideal": [{"look": {}}], "functions": [{"name": "look", "parameters": {"type": "object"}}]}
    spec = project.spec([row], "template: calls\n")
    endpoint = serve(lambda _: chat("", "MALFORMED_FUNCTION_CALL"))
    done = project("run", spec, *model(endpoint), "data.fields.tools=functions")
    assert "malformed_call 100.0%" in done.stdout and "grading.extract" not in done.stderr


def test_groups_that_differ_in_case_or_outer_spaces_are_one(project):
    kinds = ["sums", "sums", "Sums", " SUMS ", ["sums", "Sums"], "other"]
    for name, marks in (("a", "111100"), ("b", "000001")):
        project.write(f"{name}.jsonl", [row | {"kind": kind} for row, kind in zip(marked(marks), kinds, strict=True)])
    spec = project.spec(sums(6), "template: match\ngroup_by: kind\nmetric: macro:kind\n")
    a, b = (project.json("grade", spec, f"{name}.jsonl") for name in "ab")
    assert {name: group["samples"] for name, group in a["groups"]["kind"].items()} == {"other": 1, "sums": 5}
    assert a["headline"]["value"] == pytest.approx(0.4)
    assert list(project.json("compare", a["path"], b["path"])["groups"]["kind"]) == ["other", "sums"]


def test_the_schema_is_generated_from_the_types():
    wanted = runpy.run_path(str(ROOT / "docs/generate.py"))["summary_schema"]()
    assert json.loads((ROOT / "schemas/summary.schema.json").read_bytes()) == wanted, "run python docs/generate.py"

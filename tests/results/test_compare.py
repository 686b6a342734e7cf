"""compare, --against and calibrate."""

import asyncio
import csv
import json
import random
import statistics

import pytest
from project import SHARED, add, model, needs_shared, number_in, sums
from recorded import grade_in, marked

from evalspec.results.calibration import calibrate
from evalspec.store.run import open_run


@pytest.fixture
def recorded(project):
    """Grades one rollout whose marks are a text: 1 right, 0 wrong, e an error. Returns the run's path."""
    project.write("spec.yaml", "template: match\ndata: none.jsonl\n")

    def grade(name, marks, *overrides, start=0, ids=None):
        rows = sums(start + len(marks))[start:]
        for number, (row, mark) in enumerate(zip(rows, marks, strict=True)):
            row |= {"error": "lost"} if mark == "e" else {"prediction": row["ideal"] if mark == "1" else "x"}
            row |= {"half": number % 2} | ({"id": ids[number]} if ids else {})
        project.write(f"{name}.jsonl", rows)
        return project.json("grade", "spec.yaml", f"{name}.jsonl", *overrides, code=3 * ("e" in marks))["path"]

    return grade


def test_a_saved_summary_is_refused_once_its_run_has_other_results(project, serve):
    endpoint = serve(add)
    command = ["run", project.spec(sums(4)), *model(endpoint), "--json"]
    project.write("base/summary.json", project(*command).stdout)
    assert "one and the same run" in project("compare", "base/summary.json", "base/summary.json").stderr
    endpoint.reply = lambda _: "x"
    project.write("new.json", project(*command, "--fresh").stdout)
    assert "other results now" in project("compare", "base/summary.json", "new.json", "--gate", "0.9", code=2).stderr


def test_a_paired_difference_by_question_and_group(project, recorded):
    a, b = recorded("a", "0" * 9 + "1" * 11, "group_by=half"), recorded("b", "1" * 19 + "0", "group_by=half")
    result = project.json("compare", a, b)
    assert (result["samples"], result["only_a"], result["only_b"], result["flipped"]["only_a"]) == (20, 1, 9, ["19"])
    assert (result["difference"], result["p_value"]) == pytest.approx((0.4, 22 / 1024))
    assert [own["difference"] for own in result["groups"]["half"].values()] == pytest.approx([0.5, 0.3])
    assert "questions in all would show it" in project("compare", a, recorded("c", "0" * 8 + "1" * 12)).stdout
    assert "B is worse than A." in project("compare", b, a).stdout


def test_what_makes_runs_unlike_is_named_and_other_data_is_refused(project, recorded):
    a, b = recorded("a", "1100e1"), recorded("b", "111101", "template=includes", start=1)
    done = project("compare", a, b)
    assert "on 4 questions" in done.stdout and "does not show which model is better" in done.stdout
    for note in ("only the 5 shared", "different graders", "A has errors"):
        assert note in done.stderr
    assert "different data" in project("compare", a, recorded("c", "111111", start=50), code=2).stderr


@pytest.mark.slow
def test_questions_to_which_the_metric_applies_in_one_run_alone_are_named(project, recorded):
    def checked(name, where):
        checks = f"checks=[{{name: all, template: match}}, {{name: some, template: match, where: '{where}'}}]"
        return recorded(name, "1010", "template=checks", checks)

    result = project.json("compare", checked("a", "half < 2"), checked("b", "half < 1"), "--metric", "check:some")
    assert result["samples"] == 2 and "applies to 2 shared questions in only one" in result["notes"][-1]


@pytest.mark.slow
def test_a_gate_needs_evidence_and_counts_missing_grades_against_b(project, recorded):
    few, many = recorded("few", "1" * 10), recorded("many", "1" * 400)
    assert "FAILED" in project("compare", few, recorded("as-few", "1" * 10), "--gate", "0.02", code=1).stdout
    assert project.json("compare", many, recorded("as-many", "1" * 400), "--gate", "0.02")["gate"]["passed"]
    lossy = recorded("lossy", "1" * 380 + "e" * 20)
    assert project.json("compare", many, lossy, "--gate", "0.02", code=1)["difference"] == 0
    project("compare", recorded("unsure", "0" * 380 + "e" * 20), recorded("none", "0" * 400), "--gate", "0.02", code=1)
    project("compare", few, recorded("lost", "e" * 10), "--gate", "0.5", code=1)
    assert "fraction" in project("compare", many, many, "--gate", "2", code=2).stderr


@pytest.mark.slow
def test_a_run_stops_once_it_is_known_to_differ_and_can_be_finished(project, serve, recorded):
    baseline = recorded("a", "0001" * 100)
    endpoint = serve(add)
    command = ["run", project.spec(sums(400)), *model(endpoint), "concurrency=2"]
    summary = project.json(*command, "--against", baseline)
    assert (summary["status"], summary["against"]["decision"]) == ("stopped_early", "better")
    assert 0 < summary["against"]["interval"][0] < 0.75 < summary["against"]["interval"][1]
    assert len(endpoint.requests) < 30
    assert "inflated" in project("show", summary["path"]).stdout
    assert "stopped early" in project("compare", baseline, summary["path"], code=2).stderr
    assert project.json(*command)["status"] == "complete" and len(endpoint.requests) == 400
    assert project.json("compare", baseline, summary["path"])["difference"] == 0.75


def test_quick_right_answers_do_not_decide_before_slow_wrong_ones_arrive(project, serve, recorded):
    async def slow_when_wrong(request):
        await asyncio.sleep(0.5 * (number_in(request) % 2))
        return "x" if number_in(request) % 2 else add(request)

    baseline = recorded("a", "01" * 50)
    summary = project.json(
        "run", project.spec(sums(100)), *model(serve(slow_when_wrong)), "concurrency=100", "--against", baseline
    )
    assert (summary["status"], summary["against"]["decision"], summary["against"]["samples"]) == ("complete", None, 100)


@pytest.mark.slow
def test_a_label_sheet_hides_the_verdicts_and_reads_back_as_a_spreadsheet_saves_it(project, recorded):
    run = recorded("a", "10" * 100, ids=[f"{number:03}" for number in range(200)])
    project("export", run, "--sample", "60", "--to", "labels.csv")
    with (project.path / "labels.csv").open(encoding="utf-8-sig", newline="") as stream:
        rows = list(csv.DictReader(stream))
    assert list(rows[0]) == ["id", "rollout", "question", "ideal", "prediction", "correct", "check"]
    assert len({row["id"] for row in rows}) == 60 and {row["correct"] for row in rows} == {""}
    assert "the file exists" in project("export", run, "--sample", "9", "--to", "labels.csv", code=2).stderr

    numbers = [int(row["id"]) for row in rows[:-1]]
    lines = [f"{n};1;{'WAHR' if n % 4 < 3 else ' No '}" for n in numbers] + [f"{rows[-1]['id']};1;", ";;"]
    project.write("labels.csv", "\r\n".join(["\ufeffMy labels;;", "ID ;Rollout;Correct", *lines]))
    result = project.json("calibrate", run, "labels.csv")
    missed = sum(n % 4 == 1 for n in numbers)
    assert (result["labelled"], result["false_fails"], result["false_passes"], result["raw"]) == (59, missed, 0, 0.5)
    assert result["agreement"] == pytest.approx(1 - missed / 59)
    assert 0.5 < result["interval"][0] < 0.75 < result["interval"][1]
    assert f"False fails: {missed}" in project("calibrate", run, "labels.csv").stdout

    project.write("labels.jsonl", [row | {"correct": "Pass" if row["id"] < "100" else "fail"} for row in rows])
    assert project.json("calibrate", run, "labels.jsonl")["labelled"] == 60
    other = recorded("b", "1" * 200, ids=[f"{number:03}" for number in range(200)])
    assert "another run's answer" in project("calibrate", other, "labels.jsonl", code=2).stderr

    project("export", run, "--to", "whole.csv")
    assert "the grader's own verdicts" in project("calibrate", run, "whole.csv", code=2).stderr

    project.write("labels.csv", "id,correct\n001,maybe\n999,yes\n002,yes\n2,no\n")
    stderr = project("calibrate", run, "labels.csv", code=2).stderr
    assert all(f"labels.csv:{line}" in stderr for line in (2, 3, 5))


def test_a_label_needs_its_rollout_where_the_replies_differ(project):
    run = grade_in(project)("m", [marked("111"), marked("110")])
    project("calibrate", run, project.write("labels.csv", "id,correct\n0,yes\n1,yes\n"))
    labels = project.write("labels.csv", "id,correct\n0,yes\n2,yes\n")
    assert "labels.csv:3: this question's rollouts" in project("calibrate", run, labels, code=2).stderr


@needs_shared
@pytest.mark.slow
def test_gsm8k_gives_the_published_discordant_counts(project):
    folder = SHARED / "gsm8k"
    command = ["grade", "gsm8k", folder / "example_model_solutions.jsonl", f"data={folder / 'test.jsonl'}"]
    runs = [
        project.json(*command, f"data.fields.prediction={name}.solution")["path"]
        for name in ("175b_finetuning", "6b_verification")
    ]
    result = project.json("compare", *runs)
    assert (result["only_a"], result["only_b"]) == (152, 209)
    assert (round(result["difference"], 4), round(result["p_value"], 6)) == (0.0432, 0.003151)


@needs_shared
@pytest.mark.slow
def test_150_labels_correct_a_grader_that_is_30_points_off(project):
    source = SHARED / "nq301/judged.jsonl"
    project.write("spec.yaml", "template: includes\n")
    run = open_run(project.path / project.json("grade", "spec.yaml", source)["path"])
    people = [{"id": row["id"], "correct": row["human"]} for row in map(json.loads, source.read_bytes().splitlines())]
    rng, truth = random.Random(0), 816 / 1490
    results = [calibrate(run, project.write("labels.jsonl", rng.sample(people, 150))) for _ in range(500)]
    assert truth - results[0].raw > 0.3
    assert statistics.fmean(abs(result.corrected - truth) for result in results) < 0.03
    assert sum(result.interval[0] <= truth <= result.interval[1] for result in results) >= 460

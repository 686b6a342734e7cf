"""Never pay twice, and never serve a stale answer."""

import asyncio
import json
import os
import shutil
import tempfile
from pathlib import Path

import pytest
from endpoint import error
from hypothesis import given, settings
from hypothesis import strategies as st
from project import add, compare_sections, model, number_in, sums

import evalspec
from evalspec.core.records import FORMAT, Answer
from evalspec.evals.match import Match
from evalspec.runner import regrading
from evalspec.store.ledger import Ledger, writing


@pytest.fixture
def asked(project, serve, monkeypatch):
    """Runs spec.yaml in this process, and tells how many requests that took."""
    monkeypatch.chdir(project.path)
    endpoint = serve(add)

    def run(*overrides):
        before = len(endpoint.requests)
        run.summary = evalspec.run("spec.yaml", [*model(endpoint), *overrides]).summary
        return len(endpoint.requests) - before

    run.endpoint = endpoint
    return run


@pytest.mark.parametrize(
    ("change", "requests"),
    [
        ([], 0),
        (["template=fuzzy"], 0),
        (["grading.mode=number", "concurrency=3", "retries=1", "timeout=9", "model.rpm=9999"], 0),
        (["sampling.temperature=0.0"], 0),
        (["limit=8"], 3),
        (["rollouts=2", "sampling.temperature=0"], 5),
        (["rollouts=2"], 10),
        (["system=Be brief."], 5),
        (["few_shot=1"], 5),
        (["sampling.max_tokens=9"], 5),
        (["sampling.extra.top_k=1"], 5),
        (["model=other"], 5),
        (["model.label=step2"], 5),
    ],
)
def test_only_a_changed_request_is_asked_again(project, asked, change, requests):
    project.spec(sums(10), "template: match\nlimit: 5\n")
    assert asked() == 5
    assert asked(*change) == requests
    assert asked.summary["counts"]["reused"] == asked.summary["counts"]["planned"] - requests
    assert asked() == 0


def test_editing_rows_asks_only_the_new_questions_and_keeps_the_old_run(project, asked):
    rows = sums(6)
    project.spec(rows)
    asked()
    old = asked.summary
    rows[0]["ideal"], rows[1]["input"] = "wrong", "Say: What is 1 plus 1?"
    project.spec([*rows[::-1], *sums(7)[6:], rows[2]])
    assert asked() == 3
    assert asked.summary["metrics"]["accuracy"] == 7 / 8
    assert evalspec.load_run(old["path"]).summary == old


def test_errors_are_asked_again(project, asked):
    project.spec(sums(6))
    asked.endpoint.reply = lambda request: error(400, "no") if number_in(request) < 2 else add(request)
    asked()
    assert (asked.summary["status"], asked.summary["counts"]["errors"]) == ("incomplete", 2)
    asked.endpoint.reply = add
    assert (asked(), asked.summary["status"]) == (2, "complete")


def test_a_judge_is_paid_once_and_a_new_one_asks_the_model_nothing(project, asked, serve):
    judge = serve(compare_sections)
    rows = [row | {"note": "a"} for row in sums(4)]
    project.spec(rows, "template: judge\n")
    assert (asked(*model(judge, "j", "judge.model")), len(judge.requests)) == (4, 4)
    project.spec([row | {"note": "b"} for row in rows[:3]] + [rows[3] | {"ideal": "7"}], "template: judge\n")
    assert (asked(*model(judge, "j", "judge.model")), len(judge.requests)) == (0, 5)
    assert (asked(*model(judge, "k", "judge.model")), len(judge.requests)) == (0, 9)
    assert len(judge.pings) == 1


def test_after_a_kill_only_requests_in_flight_are_paid_again(project, serve):
    async def stalls(request):
        await asyncio.sleep(60 * (len(endpoint.requests) > 20))
        return add(request)

    endpoint = serve(stalls)
    command = ["run", project.spec(sums(50)), *model(endpoint), "concurrency=4"]
    process = project.start(*command)
    endpoint.wait_for(24)
    assert "another evalspec process" in project(*command, code=2).stderr
    assert "another evalspec process" in project(*command, "--fresh", code=2).stderr
    process.kill()
    process.communicate()
    partial = project.json("show", next((project.path / "runs/spec").iterdir()))
    assert (partial["status"], partial["counts"]["graded"], partial["bounds"]) == ("incomplete", 20, [0.4, 1])
    endpoint.reply = add
    assert project.json(*command)["metrics"]["accuracy"] == 1
    assert len(endpoint.requests) == 54


@pytest.mark.slow
def test_damage_is_reported_and_fresh_loses_nothing(project, serve):
    endpoint = serve(add)
    command = ["run", project.spec(sums(3)), *model(endpoint)]
    folder = (project.path / project.json(*command)["path"]).parent
    lines = (folder / "answers.jsonl").read_bytes().splitlines(keepends=True)
    (folder / "answers.jsonl").write_bytes(lines[0] + lines[1][:30] + b"\n" + lines[2])
    assert "answers.jsonl:2: the line is damaged" in project(*command, code=2).stderr
    (folder / "answers.jsonl").write_bytes(b'{"format": 3}\n')
    assert "Upgrade evalspec" in project("show", folder, code=2).stderr
    assert project.json(*command, "--fresh")["counts"]["reused"] == 0
    assert (folder.with_name(f"{folder.name}.old1") / "answers.jsonl").read_bytes() == b'{"format": 3}\n'
    assert (folder / ".gitignore").read_text() == "*\n"


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.text(), min_size=1, max_size=4), st.floats(0, 1), st.sampled_from([b"", b"\0\0\0"]))
def test_a_log_cut_anywhere_keeps_its_whole_lines_and_takes_more(replies, share, padding):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with writing(folder) as ledger:
            for number, reply in enumerate(replies):
                ledger.answers.append(Answer(FORMAT, "id", str(number), 0, reply))
        whole = (folder / "answers.jsonl").read_bytes()
        cut = round(len(whole) * share)
        (folder / "answers.jsonl").write_bytes(whole[:cut] + padding)
        with writing(folder) as ledger:
            ledger.answers.append(Answer(FORMAT, "id", "new", 0, "more"))
        ledger = Ledger(folder)
        kept = replies[: whole[: cut + (not padding)].count(b"\n")]
        assert [ledger.reply(key).reply for key in ledger.answers.index] == [*kept, "more"]
        ledger.close_readers()


def test_shards_run_together_or_apart_and_add_up_with_no_new_request(project, serve):
    endpoint = serve(lambda request: add(request) if number_in(request) % 3 else "x")
    command = ["run", project.spec(sums(20) + sums(4)), *model(endpoint), "rollouts=2", "--json"]
    processes = [project.start(*command, "shard=1/3"), project.start(*command, "shard=2/3")]
    processes.append(project.start(*command, "shard=3/3", "output=elsewhere"))
    shards = [json.loads(project.finish(process).stdout) for process in processes]
    assert [(shard["shard"], shard["counts"]["samples"]) for shard in shards] == [("1/3", 8), ("2/3", 8), ("3/3", 8)]
    assert "[shard 1/3]" in project("show", shards[0]["path"]).stdout
    shutil.copytree(project.path / "elsewhere", project.path / "runs", dirs_exist_ok=True)
    assert "other shards" in project(*command, "shard=1/3", "--fresh", code=2).stderr
    whole = project.json(*command)
    assert (whole["shard"], whole["counts"]["reused"], whole["metrics"]["accuracy"]) == (None, 48, 15 / 24)
    assert len(endpoint.requests) == 48


@pytest.mark.slow
def test_a_run_without_its_own_models_answers_is_refused(project, serve):
    spec, endpoint = project.spec(sums(2)), serve(add)
    a, b = (project.path / project.json("run", spec, *model(endpoint, name))["path"] for name in "ab")
    for copy in (project.path / "alone", b.parent / "copied"):
        assert "Copy the model's whole folder" in project("show", shutil.copytree(a, copy), code=2).stderr


@pytest.mark.slow
def test_a_mistyped_judge_does_not_displace_the_latest_run(project, serve):
    command = ["run", project.spec(sums(2)), *model(serve(add))]
    path = project.json(*command)["path"]
    project(*command, "template=judge", *model(serve(lambda request: error(401, "no")), "j", "judge.model"), code=2)
    assert project.json("show", Path(path).parent)["path"] == path


def test_a_runs_own_spec_runs_again(project, serve):
    endpoint = serve(add)
    first = project.json("run", project.spec(sums(3), "template: match\nfew_shot: 1\n"), *model(endpoint))
    again = project.json("run", f"{first['path']}/spec.yaml")
    assert (again["path"], again["counts"]["reused"]) == (first["path"], 3)


def test_a_masked_setting_of_a_runs_own_spec_is_never_sent(project, serve):
    endpoint = serve(add)
    secret = "sampling.extra.auth=letmein"
    saved = project.json("run", project.spec(sums(3)), *model(endpoint), secret)["path"] + "/spec.yaml"
    assert "sampling.extra.auth was masked" in project("run", saved, code=2).stderr
    assert project.json("run", saved, secret)["counts"]["reused"] == len(endpoint.requests) == 3


@pytest.mark.parametrize("change", [None, "code", "grades", "answers", "format"])
def test_a_finished_run_is_graded_again_only_if_a_grade_may_differ(project, serve, monkeypatch, change):
    monkeypatch.chdir(project.path)
    rule = project.write("package/rules/rule.py", "")
    monkeypatch.setattr(regrading, "_PACKAGE", rule.parent.parent)
    command = project.spec(sums(3)), model(serve(add))
    first = evalspec.run(*command)
    if change == "code":
        os.utime(rule, (0, 0))
    if change == "format":
        project.write("data.json", json.dumps(sums(3)))
        command = command[0], [*command[1], "data=data.json"]
    if change in ("grades", "answers"):
        os.utime(first.path.parent / f"{change}.jsonl", (0, 0))
    monkeypatch.setattr(Match, "grade", lambda self, sample, answer: False)
    assert evalspec.run(*command).summary["metrics"]["accuracy"] == (0 if change else 1)

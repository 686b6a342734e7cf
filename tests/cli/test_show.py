"""Choosing what to look at: `list runs`, `--where`, and a screenful of `show`."""

import json
import os
import pty
from pathlib import Path

import pytest
from project import add, model, sums
from recorded import grade_in, marked

from evalspec.cli import parser_of
from evalspec.report.where import matching
from evalspec.store.log import Log
from evalspec.store.run import open_runs
from evalspec.support.errors import EvalspecError

ROWS = [
    {"id": "1", "correct": True, "score": 1, "groups": {"level": "hard"}},
    {"id": "2", "correct": False, "score": 0.25, "groups": {"level": "easy"}},
    {"id": "3", "correct": None, "score": None, "groups": {"level": "hard"}},
]


@pytest.fixture
def grade(project):
    return grade_in(project)


def test_runs_are_listed_in_natural_order_and_a_damaged_one_hides_no_other(project, grade):
    assert "no runs" in project("list", "runs").stderr
    for name in ("step-1000", "step-900"):
        grade(name, [marked("1100")])
    grade("step-900", [marked("1100")], "limit=1")
    (Path(grade("torn", [marked("1")])) / "spec.yaml").write_text("[")
    done = project("list", "runs")
    rows = [" ".join(line.split()) for line in done.stdout.splitlines()[1:]]
    assert [row.split()[1] for row in rows] == ["step-900", "step-900", "step-1000"]
    assert rows[0].startswith("spec step-900 accuracy 50.0% 15.0% to 85.0% 4/4 runs/spec/step-900-")
    assert "1/1 partial, limit: 1" in rows[1] and "spec.yaml: the file is damaged" in done.stderr
    listed = project("list", "runs", "runs/spec", "--json").stdout.splitlines()
    assert [json.loads(line)["counts"]["samples"] for line in listed] == [4, 1, 4]


def test_benchmarks_are_listed_in_groups_with_their_extras(project):
    chat, base, agents = (" ".join(group.split()) for group in project("list").stdout.split("\n\n")[:3])
    assert "gsm8k match GSM8K" in chat and "humaneval code parquet HumanEval" in chat
    assert "hellaswag choice parquet" in base and "gaia judge agent, parquet" in agents


@pytest.mark.parametrize(
    ("test", "ids"),
    [
        ("correct == false", "2"),
        ("{{ not correct }}", "23"),
        ("groups.level == 'hard' and row.correct", "1"),
        ("score < 0.5", "2"),
        ("id | int in range(2)", "1"),
        ("id < 2", "1"),
    ],
)
def test_where_chooses_rows(test, ids):
    assert "".join(row["id"] for row in matching(ROWS, test)) == ids


@pytest.mark.parametrize(
    ("test", "message"),
    [
        ("corect", 'Did you mean "correct"'),
        ("correct = 1", "not valid Jinja"),
        ("groups.levl == 'x'", "fails on id 1"),
        ("groups.level < 2", "fails on id 1"),
    ],
)
def test_a_mistake_in_where_is_named(test, message):
    with pytest.raises(EvalspecError, match=message):
        list(matching(ROWS, test))


def test_show_and_export_take_where(project, grade):
    run = grade("m", [marked("100e")], "group_by=half")
    where = ["--where", "groups.half == '1' and 'idea' in prediction"]
    done = project("export", run, *where)
    assert [json.loads(line)["id"] for line in done.stdout.splitlines()] == ["1"]
    assert project("show", run, *where).stdout.startswith("id 1, rollout 1: wrong")
    project("export", run, "--where", "corect", "--to", "out.csv", code=2)
    assert not (project.path / "out.csv").exists()


def test_a_terminal_gets_a_screenful_unless_it_asks_for_all_and_a_pipe_gets_all(project, grade):
    run = grade("m", [marked("0" * 12)])
    project.env |= {"LINES": "24", "COLUMNS": "80"}

    def on_a_terminal(*flags):
        ours, theirs = pty.openpty()
        message = project("show", run, "--wrong", *flags, stdout=theirs).stderr
        os.write(theirs, b"END")
        screen = b""
        while not screen.endswith(b"END"):
            screen += os.read(ours, 4096)
        os.close(ours), os.close(theirs)
        return screen.decode(), message

    screen, message = on_a_terminal()
    assert screen.count("\n") < 24 and "Showing 4 of 12 answers. Add --all" in message
    assert on_a_terminal("--all")[0].count(": wrong") == project("show", run, "--wrong").stdout.count(": wrong") == 12


def test_a_sweep_tags_a_trial_and_does_not_rank_it(project, serve):
    url = serve(lambda request: add(request) if request.body["model"] == "good" else "no")
    done = project("run", project.spec(sums(20)), "-m", *model(url, "good,bad"), "limit=3,20")
    rows = [" ".join(line.split()) for line in done.stdout.splitlines()[1:5]]
    assert [row.split()[0] for row in rows] == ["1", "2", "-", "-"]
    assert "limit=20" in rows[0] and "best" in rows[0] and "worse" in rows[1] and "partial" not in rows[0]
    assert "partial" in rows[2] and "tied" not in done.stdout


def test_runs_to_compare_share_a_ledger_and_keep_no_text(grade):
    a, b = open_runs([grade("m", [marked("10")], f"grading.mode={mode}") for mode in ("exact", "number")])
    assert a.ledger is b.ledger and a.wordings == b.wordings and len(set(a.wordings.values())) == 2
    assert {question.input for question in a.questions} == {""}


def test_an_iter_export_reads_the_run_once(project, grade, monkeypatch):
    run, read, get = grade("m", [marked("10" * 10)] * 5), [], Log.get
    monkeypatch.setattr(Log, "get", lambda log, key: read.append(found := get(log, key)) or found)
    args = parser_of("export").parse_args([run, "--format", "iter", "--to", str(project.path / "rounds")])
    assert args.main(args) == 0
    records = 20 * 5 * 2
    assert records <= len([record for record in read if record]) < 1.1 * records


def test_a_csv_of_no_rows_still_has_its_header(project, grade):
    run = grade("m", [marked("11")], "group_by=half")
    header, *lines = project("export", run, "--format", "csv").stdout.splitlines()
    assert header.endswith('"group:half"') and lines[1].endswith('"1"')
    assert project("export", run, "--format", "csv", "--where", "not correct").stdout.splitlines() == [header]


def test_an_export_does_not_follow_a_link_to_a_name_that_a_models_folder_keeps(project, grade):
    run = grade("m", [marked("11")])
    (project.path / "out.jsonl").symlink_to(f"{run}/../answers.1of2.jsonl")
    assert "its own records" in project("export", run, "--to", "out.jsonl", code=2).stderr

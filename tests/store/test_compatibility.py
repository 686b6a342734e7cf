"""Frozen runs of release 1.0 (commit 42eecf3), 1.1 (2f5df23) and 2.0. They must open whole, and resume for free."""

import json

import pytest
from compatibility.kinds import FROZEN, command, drive, reply, write_cases
from project import copy_frozen, needs_sandbox

import evalspec

RELEASES = ("1.0", "1.1", "2.0")
# By release, then by case: some columns of the rows that it exported. tests/release_1_1 has 1.1's other templates.
EXPORTED = {release: json.loads((FROZEN / release / "rows.json").read_bytes()) for release in RELEASES}


def thaw(project, endpoint, release):
    write_cases(project, endpoint)
    copy_frozen(FROZEN / release / "runs", project.path / "runs", endpoint)


def paid(project, endpoint):
    """Who was asked, or called in the user's code."""
    asked = [request.body["model"] for request in endpoint.requests + endpoint.pings]
    return asked + (project.path / "paid.txt").read_text().split()


def stored_summaries(project):
    summaries = (json.loads(file.read_bytes()) for file in project.path.rglob("summary.json"))
    return {summary["name"]: summary for summary in summaries}


def within(new, old):
    """`new` without the keys that were added since `old`."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: within(new[key], value) for key, value in old.items() if key in new}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return list(map(within, new, old))
    return old if isinstance(old, float) and new == pytest.approx(old) else new


def lasting(summary):
    """A summary without what describes the latest invocation. A RUN may be renamed, within its model's folder."""
    counts = {key: value for key, value in summary["counts"].items() if key != "reused"}
    roles = (summary["provenance"][key] or {} for key in ("model", "judge"))
    provenance = [(role.get("name"), role.get("reported")) for role in roles]
    return summary | {"counts": counts, "provenance": provenance, "path": summary["path"].rpartition("/")[0]}


@pytest.mark.parametrize("release", RELEASES)
def test_each_released_run_opens_with_the_same_summary_and_rows(project, serve, monkeypatch, release):
    thaw(project, serve(reply), release)
    monkeypatch.chdir(project.path)
    stored = stored_summaries(project)
    runs = {name: evalspec.load_run(summary["path"]) for name, summary in stored.items()}
    assert within({name: run.summary for name, run in runs.items()}, stored) == stored
    assert within({name: list(run.rows()) for name, run in runs.items()}, EXPORTED[release]) == EXPORTED[release]


@pytest.mark.parametrize(
    ("release", "names"),
    [
        ("1.0", EXPORTED["1.0"]),
        ("1.1", EXPORTED["1.1"]),
        ("2.0", ["judge", "checks", "images", "environment", "container"]),
        pytest.param("2.0", EXPORTED["2.0"], marks=[pytest.mark.slow, needs_sandbox]),
    ],
    ids=["1.0", "1.1", "2.0-some", "2.0-all"],
)
def test_each_released_run_resumes_for_free_to_the_same_run(project, serve, release, names):
    thaw(project, endpoint := serve(reply), release)
    before = stored_summaries(project)
    ran = drive(project, {name: command(name, endpoint) for name in names})
    assert [case["failure"] for case in ran.values() if "failure" in case] == []
    assert paid(project, endpoint) == []
    old = {name: {"summary": lasting(before[name]), "rows": EXPORTED[release][name]} for name in names}
    assert within({name: case | {"summary": lasting(case["summary"])} for name, case in ran.items()}, old) == old
    listed = [json.loads(line)["path"] for line in project("list", "runs", "--json").stdout.splitlines()]
    latest = before | {name: case["summary"] for name, case in ran.items()}
    # A costly template's run is named by its code too, so an edit of that leaves the frozen run beside a new one.
    kept = [before[name] for name in ("code", "cases") if release == "2.0"]
    assert sorted(listed) == sorted({summary["path"] for summary in (*latest.values(), *kept)})


def test_a_run_that_is_graded_in_another_way_is_listed_beside_the_old_one(project, serve):
    thaw(project, endpoint := serve(reply), "1.0")
    project(*command("match", endpoint), "grading.mode=exact")
    assert len(project("list", "runs", "runs/match", "--json").stdout.splitlines()) == 2


def test_repeating_an_applications_complete_run_asks_it_again(project, serve):
    thaw(project, endpoint := serve(reply), "1.0")
    assert "again" in project("run", "python-model.yaml", "model=python:mine:model").stderr
    assert paid(project, endpoint) == ["python-model"] * 8


@pytest.mark.parametrize("release", ["1.0", "1.1"])
def test_a_judge_at_another_url_is_refused_before_any_request(project, serve, release):
    thaw(project, endpoint := serve(reply), release)
    other = serve(reply)
    refused = project(*command("judge", endpoint), "rollouts=3", f"judge.model.base_url={other.url}", code=2)
    assert "judge.model.label" in refused.stderr
    assert paid(project, endpoint) == paid(project, other) == []


@pytest.mark.parametrize(("release", "again"), [("1.0", 4), ("1.1", 1)])
def test_a_costly_grade_is_kept_only_where_its_row_is_known_to_be_the_same(project, serve, release, again):
    thaw(project, endpoint := serve(reply), release)
    data = project.path / "data.jsonl"
    data.write_text(data.read_text().replace('"tolerance": 1', '"tolerance": 2'))
    project(*command("Reuse", endpoint))
    assert paid(project, endpoint) == ["Reuse"] * again


def test_a_judges_replies_outlast_an_edit_to_a_column_that_its_prompt_does_not_read(project, serve):
    thaw(project, endpoint := serve(reply), "1.0")
    data = project.path / "data.jsonl"
    data.write_text(data.read_text().replace('"kind": "b", "tolerance": 1', '"kind": "c", "tolerance": 2'))
    data.write_text(data.read_text().replace('"tolerance": 0', '"tolerance": 5'))
    project(*command("judge-fractions", endpoint))
    assert paid(project, endpoint) == ["judge-fractions-judge"]  # for the row whose kind has changed

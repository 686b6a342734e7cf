"""model.batch, against a Batch API on loopback."""

import json
import signal
import time
from dataclasses import replace
from itertools import count

import pytest
from aiohttp import web
from endpoint import chat, error
from project import add, compare_sections, model, number_in, sums

from evalspec.cli import main
from evalspec.support import limits

BATCH = "model.batch=true"


@pytest.fixture
def run(project, monkeypatch, capsys):
    """The command in this process, where a test can lower the limits. Gives the summary and stderr."""
    monkeypatch.chdir(project.path)
    monkeypatch.setenv("EVALSPEC_CACHE", str(project.path / "cache"))

    def run(*arguments, code=0):
        exit_code, printed = main(["run", *arguments, "--json"]), capsys.readouterr()
        assert exit_code == code, printed.err
        return json.loads(printed.out or "null"), printed.err

    return run


def sizes(service):
    return [len(job.lines) for job in service.jobs]


def receipts(project):
    return list(project.path.glob("runs/*/*/batches/*"))


def test_each_rollout_is_a_line_at_half_the_list_price(project, run, batches, monkeypatch):
    draws = count()
    service = batches(lambda request: chat(f"{add(request)}, draw {next(draws)}", usage=(1000, 100)))
    monkeypatch.setenv("OPENAI_BASE_URL", service.url)
    monkeypatch.setenv("OPENAI_API_KEY", "sk-of-our-own")
    command = (project.spec(sums(3)), "model=gpt-4o-2024-08-06")
    direct, _ = run(*command, "rollouts=2")
    summary, said = run(*command, "rollouts=4", BATCH)
    assert (sizes(service), len(service.requests), summary["metrics"]["accuracy"]) == ([6], 6, 1)
    assert direct["usage"]["model"]["usd"] == pytest.approx(6 * 0.0035)
    assert summary["usage"]["model"]["usd"] == pytest.approx(6 * 0.0035 * 1.5)
    assert len({row["prediction"] for row in project.rows(summary)}) == 12
    assert {headers["Authorization"] for headers in service.headers} == {"Bearer sk-of-our-own"}
    assert "Batch batch_0: completed, 6 of 6 requests" in said and receipts(project) == []


@pytest.mark.parametrize("is_model_batched", [True, False])
def test_a_judges_requests_wait_for_all_the_answers_and_go_as_one_batch(
    project, run, batches, monkeypatch, is_model_batched
):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-for-openai-alone")
    solver, judge = batches(), batches(compare_sections)
    spec = project.spec(sums(30), "template: judge\nconcurrency: 2\n")
    judged = (*model(judge, "j", "judge.model"), "judge.model.batch=true")
    summary, _ = run(spec, *model(solver), f"model.batch={is_model_batched}", *judged)
    assert (sizes(judge), judge.requests, summary["metrics"]["accuracy"]) == ([30], [], 1)
    assert sizes(solver) == ([30] if is_model_batched else []) and solver.peak <= 2
    assert "sk-for-openai" not in str(judge.headers)


@pytest.mark.parametrize(("limit", "value"), [("BATCH_REQUESTS", 4), ("BATCH_BYTES", 850)])
def test_requests_are_split_at_the_limits_of_a_file(project, run, batches, monkeypatch, limit, value):
    monkeypatch.setattr(limits, limit, value)
    service = batches()
    run(project.spec(sums(10)), *model(service), BATCH)
    assert sizes(service) == [4, 4, 2]


def test_a_batch_that_the_queue_has_no_room_for_is_halved(project, run, batches):
    def decide(job):
        if len(job.lines) <= 5:
            return "completed", len(job.lines)
        job.fields["errors"] = {"data": [{"code": "token_limit_exceeded", "message": "Enqueued token limit reached."}]}
        return "failed", 0

    service = batches()
    service.decide = decide
    run(project.spec(sums(10)), *model(service), BATCH)
    assert (sizes(service), len(set(service.ran)), len(service.ran)) == ([10, 5, 5], 10, 10)


def test_what_an_expired_batch_finished_is_kept_and_the_rest_asked_for(project, run, batches):
    service = batches()
    service.decide = lambda job: ("expired", 2) if len(job.lines) > 2 else ("completed", len(job.lines))
    summary, _ = run(project.spec(sums(9)), *model(service), BATCH)
    assert (sizes(service), summary["metrics"]["accuracy"]) == ([9, 7, 5, 3, 1], 1)


def test_what_a_cancelled_batch_left_is_asked_for_only_by_the_next_command(project, run, batches):
    service = batches()
    service.decide = lambda job: ("cancelled", 2) if len(job.lines) == 5 else ("completed", len(job.lines))
    command = (project.spec(sums(5)), *model(service), BATCH)
    assert run(*command, code=3)[0]["causes"] == {"its batch was cancelled": 3}
    run(*command)
    assert sizes(service) == [5, 3]


def test_a_failed_line_is_treated_as_a_failed_request_would_be(project, run, batches):
    def reply(request):
        if "temperature" in request.body:
            return error(400, "Unsupported value: 'temperature' does not support 0 with this model.")
        faults = {0: error(500, "Oops"), 1: error(400, "Too long", code="context_length_exceeded")}
        return faults.get(number_in(request), add(request))

    service = batches(reply)
    summary, _ = run(project.spec(sums(4)), *model(service), BATCH, code=3)
    assert (sizes(service), summary["counts"]["graded"]) == ([4, 4, 1, 1], 2)
    too_long = "the prompt is too long (grading.overflow=wrong counts that as wrong): HTTP 400: Too long"
    assert set(summary["causes"]) == {"HTTP 500: Oops (in 3 batches)", too_long}
    assert summary["provenance"]["model"]["adjusted"] == ["temperature left out"]


def test_a_default_that_was_given_up_meanwhile_fails_no_line_of_a_slower_batch(project, run, batches, monkeypatch):
    monkeypatch.setattr(limits, "BATCH_REQUESTS", 2)
    refusal = "Unsupported value: 'temperature' does not support 0 with this model."
    service = batches(lambda request: error(400, refusal) if "temperature" in request.body else add(request))

    def decide(job):
        has_answers = any(path.stat().st_size for path in project.path.rglob("answers.jsonl"))
        return ("completed", 2) if job is not service.jobs[1] or has_answers else None

    service.decide = decide
    summary, _ = run(project.spec(sums(4)), *model(service), BATCH)
    assert (summary["metrics"]["accuracy"], len(service.ran)) == (1, 4)


def test_a_refused_batch_stops_the_run_and_is_sent_again_by_the_next(project, run, batches):
    def refuse(job):
        job.fields["errors"] = {"data": [{"code": "model_not_found", "message": "m is not supported.", "line": 1}]}
        return "failed", 0

    service = batches()
    accept, service.decide = service.decide, refuse
    command = (project.spec(sums(2)), *model(service), BATCH)
    assert "refused batch batch_0: m is not supported" in run(*command, code=2)[1]
    service.decide = accept
    run(*command)
    assert (sizes(service), receipts(project)) == ([2, 2], [])


@pytest.mark.parametrize(("status", "message"), [(429, "insufficient_quota"), (400, "Verify your organization")])
def test_lines_that_stopped_the_run_are_sent_again_by_the_next(project, run, batches, status, message):
    service = batches(lambda request: error(status, message))
    command = (project.spec(sums(9)), *model(service), BATCH)
    assert message in run(*command, code=2)[1]
    service.reply = add
    assert run(*command)[0]["metrics"]["accuracy"] == 1
    assert (sizes(service), receipts(project)) == ([9, 9], [])


@pytest.mark.parametrize(("is_deleted", "expected"), [(False, [3]), (True, [3, 3])])
def test_missing_results_are_looked_for_again_before_they_are_paid_for(project, run, batches, is_deleted, expected):
    service = batches()
    service.before = lambda step: error(404, "No such File object") if step == "download" else None
    command = (project.spec(sums(3)), *model(service), BATCH)
    assert "are not there" in run(*command, code=3)[1]
    service.before = lambda step: None
    if is_deleted:
        service.files[service.jobs[0].fields["output_file_id"]] = None
    assert (run(*command)[0]["metrics"]["accuracy"], sizes(service)) == (1, expected)


def test_a_batch_whose_creation_got_no_reply_is_found_on_any_page_and_not_created_again(project, run, batches):
    def lose_the_reply(step):
        if step == "create":
            others = ({"id": f"other_{n}", "input_file_id": "other"} for n in range(3))
            service.jobs += [replace(service.jobs[0], fields=service.jobs[0].fields | own, lines=[]) for own in others]
            return error(502, "Bad gateway")
        return None

    service = batches()
    service.after = lose_the_reply
    run(project.spec(sums(3)), *model(service), BATCH)
    assert sizes(service) == [3, 0, 0, 0]


@pytest.mark.parametrize("step", ["upload", "poll"])
def test_a_gateways_page_in_place_of_a_reply_is_a_passing_fault(project, run, batches, step):
    service, pages = batches(), [web.Response(text="<html>Wait</html>"), web.json_response({"ok": True})]
    service.before = lambda own: pages.pop() if own == step and pages else None
    run(project.spec(sums(3)), *model(service), BATCH)
    assert (sizes(service), pages) == ([3], [])


def test_a_budget_sizes_the_batches(project, run, batches):
    service = batches()
    summary, said = run(project.spec(sums(100)), *model(service), BATCH, "budget.tokens=750", code=3)
    assert (sizes(service), summary["counts"]["graded"]) == ([32, 18], 50) and "The budget is spent" in said


@pytest.mark.slow
def test_ctrl_c_leaves_at_once_and_any_later_command_collects(project, run, batches):
    service = batches()
    accept, service.decide = service.decide, lambda job: None
    command = (project.spec(sums(6)), *model(service), BATCH)
    process = project.start("run", *command)
    while not any(job.fields["status"] == "in_progress" for job in service.jobs):
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.01)
    process.send_signal(signal.SIGINT)
    assert "Batch batch_0 goes on at the service" in project.finish(process, 130).stderr

    service.decide = accept
    assert "model.batch=true to collect it" in run(*command[:-1], "limit=1", code=2)[1]
    assert not service.requests
    assert "does not know the batch" in run(command[0], *model(batches()), BATCH, code=2)[1]
    run(*command, "limit=3")
    run(*command)
    assert sizes(service) == [6]


@pytest.mark.parametrize(
    ("overrides", "reason"),
    [
        (["model=m", "agent.tools=[read_file]"], "several turns"),
        (["model=anthropic:claude"], "OpenAI's Batch API"),
        (["model=embedded"], "OpenAI's Batch API"),
        (["model={name:m,provider:http,request:{q:'{{ question }}'},reply:a}"], "OpenAI's Batch API"),
        (["model=m", "model.base_url=[http://127.0.0.1:1,http://127.0.0.1:2]"], "one service"),
    ],
)
def test_a_batch_is_refused_where_it_cannot_work(project, run, overrides, reason):
    assert reason in run(project.spec(sums(1)), *overrides, BATCH, code=2)[1]


def test_half_an_emoji_in_one_reply_loses_no_line(project, run, batches):
    service = batches(lambda request: add(request) + (" \ud83d" if number_in(request) == 1 else ""))
    summary, _ = run(project.spec(sums(3)), *model(service), BATCH)
    assert (summary["metrics"]["accuracy"], sizes(service)) == (1, [3])


def test_no_line_is_sent_for_a_row_that_could_not_be_graded(project, run, batches, serve):
    service, judge = batches(add), serve(lambda request: "Verdict: A")
    spec = project.spec(sums(4))
    baseline, _ = run(spec, *model(service, "baseline"), "limit=3")
    pairwise = "template=pairwise", f"pairwise.run={baseline['path']}", *model(judge, "j", "judge.model")
    run(spec, *model(service), BATCH, *pairwise, code=3)
    assert len(service.ran) == 3

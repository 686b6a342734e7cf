"""An application's calls, context and sessions, and the checks that read them."""

import csv
import io
import json

import pytest
from endpoint import error
from project import model

import evalspec
from evalspec.cli import main
from evalspec.models.response_paths import calls_at
from evalspec.support.errors import EvalspecError

LOOKUP = {"name": "lookup", "arguments": {"order": 7}}
AS_CHAT = {"id": "c", "type": "function", "function": {"name": "lookup", "arguments": '{"order": 7}'}}


@pytest.fixture
def run(project, monkeypatch):
    """Runs checks in this process, on an application if an endpoint is given."""
    monkeypatch.chdir(project.path)

    def run(rows, checks, *overrides, at=None, **keys):
        spec = {"template": "checks", "checks": [{"name": name} | check for name, check in checks.items()]}
        if at:
            app = {"name": "app", "provider": "http", "base_url": at.url, "request": {"q": "{{ question }}"}}
            spec["model"] = app | {"reply": "reply"} | keys
        project.write("data.jsonl", rows)
        return evalspec.run(project.write("spec.yaml", json.dumps(spec | {"data": "data.jsonl"})), overrides)

    return run


def outcomes(done):
    return [{check["name"]: check["correct"] for check in row["checks"]} for row in done.rows()]


def test_an_assert_sees_the_calls_the_context_and_the_response(run, serve):
    responses = {
        "plain": {"reply": "Sent.", "calls": [LOOKUP], "docs": ['a "b"', "c"], "route": "orders"},
        "chat": {"reply": None, "calls": [AS_CHAT], "docs": ['a "b"'], "route": "orders"},
        "none": {"reply": "Sent.", "docs": []},
    }
    asserts = {
        "first": "calls[0].name == 'lookup' and calls[0].arguments.order == row.order",
        "any": "calls | selectattr('name', 'eq', 'lookup')",
        "count": "tool_calls == 1",
        "quoted": "'a \"b\"' in context",
        "some": "context | length > 0",
        "route": "response.route == 'orders'",
    }
    rows = [{"input": name, "order": "7"} for name in responses]
    checks = {name: {"assert": source} for name, source in asserts.items()}
    done = run(rows, checks, at=serve(lambda request: responses[request.body["q"]]), tool_calls="calls", context="docs")
    assert outcomes(done) == [dict.fromkeys(asserts, passes) for passes in (True, True, False)]


@pytest.mark.parametrize(
    ("path", "body", "count"),
    [
        ("choices.0.message.tool_calls", {"choices": [{"message": {"content": "x"}}]}, 0),
        ("calls", {"calls": None}, 0),
        ("call", {"call": {"name": "lookup", "args": {"order": 7}}}, 1),
        ("steps.*.calls", {"steps": [{"calls": [LOOKUP, AS_CHAT]}, {}, {"calls": [LOOKUP]}]}, 3),
    ],
)
def test_calls_are_found_in_their_usual_forms(path, body, count):
    assert [call["function"] for call in calls_at(path, body)] == [AS_CHAT["function"]] * count


@pytest.mark.parametrize(
    ("path", "body"), [("cals", {"calls": [LOOKUP]}), ("debg.calls", {"debug": {}}), ("calls", {"calls": 2})]
)
def test_a_wrong_path_is_not_taken_for_no_calls(path, body):
    with pytest.raises((LookupError, ValueError)):
        calls_at(path, body)


def test_what_no_answer_could_pass_is_refused_before_asking(run, serve):
    refusals = {
        "calls | length == 0": "without model.tool_calls",
        "'a' in context": "reads context, and there is none",
        "answer.lower().startwith('a')": 'Did you mean "startswith"?',
        "answer.length < 5": '"length", which is no method of answer',
        "answer.isdigit": "Add the brackets",
        "answer | regex_search('(a')": '"(a" is not a valid pattern',
        "calls[0].nmae == 'a'": 'Did you mean "name"?',
        "'a' in calls | map(attribute='tool')": 'reads "tool" of a call',
    }
    endpoint, rows = serve(lambda request: {"reply": "a"}), [{"input": "q", "pattern": "[a"}]
    with pytest.raises(EvalspecError) as refused:
        run(rows, {f"c{number}": {"assert": source} for number, source in enumerate(refusals)}, at=endpoint)
    assert [cause for cause in refusals.values() if cause not in str(refused.value)] == []
    with pytest.raises(EvalspecError, match="is not a valid pattern"):
        run(rows, {"c": {"assert": "answer | regex_search(row.pattern)"}}, at=endpoint)
    with pytest.raises(EvalspecError, match="only an application"):
        run(rows, {"c": {"assert": "response.ok"}}, *model(endpoint))
    assert not endpoint.requests


def test_a_criterion_is_judged_in_the_rows_that_fill_it(run, serve):
    judge = serve(lambda request: f"Verdict: {'Yes' if 'It names Lima.' in request.last else 'No'}")
    checks = {
        "names": {"criterion": "It names {{ city }}."},
        "guarded": {"criterion": "It is calm{% if city %} about {{ city }}{% endif %}."},
        "not_rude": {"criterion": "It is rude.", "negate": True},
    }
    rows = [{"input": "a", "city": "Lima"}, {"input": "b", "city": "Quito"}, {"input": "c", "city": None}]
    done = run(rows, checks, *model(judge, "j", "judge.model"), at=serve(lambda request: {"reply": "Lima"}))
    rest = {"guarded": False, "not_rude": True}
    assert outcomes(done) == [{"names": True} | rest, {"names": False} | rest, rest]


@pytest.mark.parametrize("source", ["row", "application"])
def test_the_sheet_to_label_has_the_context_that_the_judge_saw(run, serve, source, monkeypatch, capsys):
    monkeypatch.setattr("evalspec.cli.log_to_stderr", lambda: None)  # it would outlast the test
    judge, app = (
        serve(lambda request: "Verdict: Faithful"),
        serve(lambda _: {"reply": "a", "docs": "the application's"}),
    )
    setting = "data.fields.context=docs" if source == "row" else "model.context=docs"
    checks = {"faithful": {"template": "judge", "judge": {"prompt": "faithfulness"}}}
    done = run([{"input": "q", "docs": "the row's"}], checks, setting, *model(judge, "j", "judge.model"), at=app)
    assert main(["export", str(done.path), "--sample", "1"]) == 0
    [row] = csv.DictReader(io.StringIO(capsys.readouterr().out))
    assert row["context"] == f"the {source}'s"
    assert row["context"] in judge.requests[0].last


def test_each_conversation_keeps_its_own_session_through_a_resume(run, serve):
    sessions, is_down = [], True

    def reply(request):
        if is_down and request.body["q"].startswith("Bye"):
            return error(400, "down")
        if (session := request.body["session"]) is None:
            session = len(sessions)
            sessions.append([])
        sessions[session].append(request.body["q"])
        return {"reply": " ".join(sessions[session]), "id": session, "calls": [LOOKUP]}

    rows = [{"input": "Hi", "later": [f"I am {name}", f"Bye {name}"]} for name in ("Al", "Bo")]
    checks = {"calls": {"assert": "calls | length == 3 and response.reply == answer"}}
    request = {"q": "{{ question }}", "session": "{{ previous.id }}"}
    keys = {"at": serve(reply), "request": request, "tool_calls": "calls", "label": "v1"}
    assert run(rows, checks, "data.fields.turns=later", **keys).summary["counts"]["errors"] == 2
    is_down = False
    done = run(rows, checks, "data.fields.turns=later", **keys)
    assert [row["prediction"] for row in done.rows()] == ["Hi I am Al Bye Al", "Hi I am Bo Bye Bo"]
    assert outcomes(done) == [{"calls": True}] * 2
    assert len(sessions) == 2


def test_a_simulated_user_stays_in_one_session(run, serve):
    app = serve(lambda request: {"reply": "Go on", "id": request.body["session"] or request.body["q"]})

    def customer(request):
        said = [message["content"] for message in request.body["messages"] if message["role"] == "assistant"]
        name = "Al" if "Be Al" in json.dumps(request.body) else "Bo"
        return [f"I am {name}", f"Bye from {name}", "DONE"][len(said)]

    user = [*model(serve(customer), "u", "user.model"), "user.stop=[DONE]"]
    request = {"q": "{{ question }}", "session": "{{ previous.id }}"}
    checks = {"kept": {"assert": "response.id.startswith('I am')"}}
    done = run([{"input": "Be Al"}, {"input": "Be Bo"}], checks, *user, at=app, request=request)
    sent = {request.body["q"]: request.body["session"] for request in app.requests}
    assert sent == {"I am Al": None, "Bye from Al": "I am Al", "I am Bo": None, "Bye from Bo": "I am Bo"}
    assert outcomes(done) == [{"kept": True}] * 2


def test_calls_are_not_counted_in_a_conversation_with_a_function_that_returns_text(run, project):
    project.write("texts_only.py", "def reply(messages):\n    return 'x'\n")
    rows, checks = [{"input": "Hi", "later": ["Bye"]}], {"calls": {"assert": "tool_calls == 0"}}
    with pytest.raises(EvalspecError, match="returned only text"):
        run(rows, checks, "data.fields.turns=later", "model=python:texts_only:reply")

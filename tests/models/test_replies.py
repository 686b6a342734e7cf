"""The odd replies that real servers give, and the settings that they refuse."""

import json

import pytest
from aiohttp import web
from endpoint import chat, error
from project import SHARED, add, model, needs_shared, number_in, sums
from scripts import asked, both_providers, reach, stored

from evalspec.models.apis import APIS

TEMPERATURE = "Unsupported value: 'temperature' does not support 0 with this model. Only the default (1) is supported."
MAX_TOKENS = (
    "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead."
)


@both_providers
def test_odd_replies_are_graded_as_the_models_own(project, serve, provider):
    cases = [
        (chat(None), False),
        (chat(None, refusal="I cannot help."), False),
        (chat("", "content_filter"), False),
        (chat("", "length", reasoning="7"), False),
        (chat("7 and so", "length"), True),
        (chat("8", reasoning_content="7"), False),
        (chat("7", reasoning="8"), True),
        (chat("7 \ud83d"), True),
        (chat("7", "some_new_reason", usage=None), True),
        (chat("7", usage=(0, 0)), True),
        (chat([{"type": "thinking", "thinking": "8"}, {"type": "text", "text": "7"}]), True),
        ({"choices": [{"finish_reason": "length"}], "usage": {"prompt_tokens": 3, "total_tokens": 9}}, False),
        ({"choices": [{"text": "7", "message": {"content": "7"}}], "usage": None}, True),
        (web.Response(text="\n\n" + json.dumps(chat("7"))), True),
    ]
    endpoint = serve(lambda request: cases[number_in(request)][0])
    spec = project.spec([row | {"ideal": "7"} for row in sums(len(cases))])
    summary = project.json("run", spec, *reach(project, endpoint, provider), "retries=0")
    assert (summary["counts"]["truncated"], summary["counts"]["refusals"]) == (3, 2)
    assert summary["usage"]["model"]["unmetered"] == 3
    assert {row["id"]: row["correct"] for row in project.rows(summary)} == {
        str(number): correct for number, (_, correct) in enumerate(cases)
    }
    assert sorted(answer["reasoning"] for answer in stored(project) if "reasoning" in answer) == ["7", "7", "8"]


def test_a_reply_of_no_tokens_and_no_finish_reason_is_asked_again(project, serve):
    replies = [chat("", None, usage=(10, 0), refusal=None), chat("0", None, usage=(0, 0))]
    endpoint = serve(lambda request: replies.pop(0))
    assert project.json("run", project.spec(sums(1)), *model(endpoint))["metrics"]["accuracy"] == 1


@needs_shared
def test_the_real_bodies_of_llama_cpp(project, serve):
    paths = sorted((SHARED / "replies" / "llama-cpp").glob("*.json"))

    def reply(request):
        path = paths[number_in(request)]
        return web.Response(body=path.read_bytes(), status=int(path.suffixes[0][1:]))

    endpoint = serve(reply)
    spec = project.spec([row | {"ideal": "Paris"} for row in sums(len(paths))], "template: includes\n")
    summary = project.json("run", spec, *model(endpoint), code=3)
    assert [summary["counts"][name] for name in ("graded", "errors", "truncated")] == [3, 2, 1]
    assert summary["metrics"]["accuracy"] == pytest.approx(2 / 3)
    assert (summary["usage"]["model"]["input_tokens"], summary["usage"]["model"]["output_tokens"]) == (113, 41)
    assert len(endpoint.requests) == len(paths)


@pytest.mark.embedded
def test_the_embedded_server_cuts_off_a_reply_and_refuses_an_overflow(project):
    rows = [{"input": text, "ideal": "x"} for text in ("Tell a long story.", "one two three. " * 3000)]
    summary = project.json("run", project.spec(rows), "model=embedded", "sampling.max_tokens=3", code=3)
    assert [summary["counts"][name] for name in ("graded", "errors", "truncated")] == [1, 1, 1]
    assert "context size" in next(iter(summary["causes"]))


def reasoning_model(request):
    if "max_tokens" in request.body:
        return error(400, MAX_TOKENS, param="max_tokens")
    return error(400, TEMPERATURE, param="temperature") if "temperature" in request.body else add(request)


def test_a_refused_default_is_given_up_and_the_summary_says_so(project, serve):
    endpoint = serve(reasoning_model)
    arguments = (*model(endpoint), "sampling.max_tokens=50", "concurrency=2", "retries=0")
    result = project("run", project.spec(sums(20)), *arguments)
    assert "max_tokens sent as max_completion_tokens and temperature left out" in result.stderr
    assert endpoint.requests[-1].body["max_completion_tokens"] == 50
    assert len(endpoint.requests) <= 24


def test_a_refused_setting_of_the_users_is_an_error(project, serve):
    endpoint = serve(reasoning_model)
    result = project("run", project.spec(sums(1)), *model(endpoint), "sampling.temperature=0", code=2)
    assert "It refuses temperature. Remove it from sampling." in result.stderr
    assert len(endpoint.requests) == 1


def test_a_refusal_that_only_mentions_a_setting_changes_no_other_sample(project, serve):
    def reply(request):
        messages = [f"Unknown problem in {request.body}", "Flagged: what temperature does it burn at?"]
        return error(400, messages[number_in(request)]) if number_in(request) < 2 else add(request)

    endpoint = serve(reply)
    summary = project.json("run", project.spec(sums(20)), *model(endpoint), "sampling.top_p=0.9", code=3)
    assert (summary["counts"]["errors"], summary["provenance"]["model"]["adjusted"]) == (2, [])
    assert all("temperature" in request.body for request in endpoint.requests if number_in(request) != 1)
    assert asked(endpoint)[0] == 1


@both_providers
def test_a_base_model_gets_a_prompt_to_complete(project, serve, provider):
    endpoint = serve(lambda request: {"choices": [{"text": f" {add(request)}", "finish_reason": "stop"}]})
    spec = project.spec(sums(3), "template: match\nfew_shot: 1\n")
    summary = project.json("run", spec, *reach(project, endpoint, provider), "model.api=completions")
    assert summary["metrics"]["accuracy"] == 1
    request = endpoint.requests[0]
    assert (request.path, request.body["max_tokens"], request.body["stop"]) == ("/v1/completions", 512, ["\nUser:"])
    assert request.last.endswith("?\n\nAssistant:")


@pytest.mark.parametrize(
    ("reason", "ending"),
    [("max_output_tokens", "truncated"), ("max_messages", "truncated"), ("content_filter", "refusal")],
)
def test_an_incomplete_response_is_never_taken_for_a_whole_answer(reason, ending):
    body = {"status": "incomplete", "incomplete_details": {"reason": reason}, "output": []}
    assert APIS["responses"].read(body).ending == ending


def test_a_rows_own_tool_call_reaches_the_responses_api_with_its_result():
    call = {"id": "c", "type": "function", "function": {"name": "f", "arguments": "{}"}}
    messages = [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": "c", "content": "x"}]
    items = APIS["responses"].write(messages, {}, [])["input"]
    assert [(item["type"], item["call_id"]) for item in items[1:]] == [
        ("function_call", "c"),
        ("function_call_output", "c"),
    ]

"""A streamed reply is the same as a whole one, and a broken stream is never an answer."""

import random

import pytest
import wire
from endpoint import chat, error
from project import add, model, number_in, sums
from scripts import KEY, asked, reach, stored
from wire import BODIES, BROKEN_STREAMS, EVENTS, Turn, encode

from evalspec.models.apis import APIS
from evalspec.models.faults import Fault, Kind, fault_of, is_error
from evalspec.models.usage import usage_of
from evalspec.support import limits

each_api = pytest.mark.parametrize("api", BODIES)
WORDS = ["42", " ", "\n", "\r\n", "\n\n", "data: ", "[DONE]", '"', "\\", "北京", "🙂", "\u2028", "\x85", ":", "error"]


def random_turn(rng):
    def text():
        return "".join(rng.choices(WORDS, k=rng.randrange(8)))

    return Turn(text(), text(), tuple((f"f{n}", {"q": text()}) for n in range(rng.randrange(3))))


def random_bytes(events, rng):
    """With any of the line ends, keep-alives, spellings and wrapped data that the format allows."""
    lines = []
    for event in events:
        lines += rng.choice([[], [b": PROCESSING", b""], [b"id: 1"], [b"event: ping", b'data: {"type": "ping"}', b""]])
        text = encode(event).replace(b"data: ", rng.choice([b"data: ", b"data:"]), 1)
        lines += (text.replace(b"{", b"{\ndata: ", 1) if rng.random() < 0.3 else text).split(b"\n")[:-1]
    ending = rng.choice([b"\n", b"\r\n", b"\r"])
    return rng.choice([b"", b"\xef\xbb\xbf"]) + b"".join(line + ending for line in lines)


def assemble(api, data, rng=None):
    stream, at = APIS[api].stream(), 0
    while not stream.is_over:
        size = rng.choice([1, 2, 7, 50, 1000]) if rng else len(data)
        stream.feed(data[at : at + size])
        at += size
    return stream.result()


def streamed(api, events):
    return assemble(api, b"".join(event if isinstance(event, bytes) else encode(event) for event in events))


@each_api
def test_any_stream_in_any_chunks_gives_the_whole_reply(api):
    rng = random.Random(1)
    for _ in range(150):
        whole = BODIES[api](random_turn(rng))
        body = assemble(api, random_bytes(EVENTS[api](whole, rng), rng), rng)
        assert APIS[api].read(body) == APIS[api].read(whole)
        usage = usage_of(body["usage"], "", {})
        assert (body["model"], usage.input, usage.cached, usage.output) == ("m", 10, 4, 5)


@each_api
def test_a_stream_that_ends_anywhere_is_a_fault_or_else_whole(api):
    rng, faults = random.Random(2), 0
    for _ in range(300):
        whole = BODIES[api](random_turn(rng))
        data = random_bytes(EVENTS[api](whole, rng), rng)
        try:
            body = assemble(api, data[: rng.randrange(len(data))])
        except Fault:
            faults += 1
        else:
            assert is_error(body) or APIS[api].read(body) == APIS[api].read(whole)
    assert faults > 20


def test_the_chat_sdk_reads_the_same_from_these_events():
    from openai.lib.streaming.chat import ChatCompletionStreamState
    from openai.types.chat import ChatCompletion, ChatCompletionChunk

    rng = random.Random(3)
    for _ in range(10):
        whole = BODIES["chat"](random_turn(rng))
        ChatCompletion.model_validate(whole)
        events, state = EVENTS["chat"](whole, rng), ChatCompletionStreamState()
        for event in events[:-1]:
            state.handle_chunk(ChatCompletionChunk.model_validate(event))
        theirs, ours = (
            state.get_final_completion().choices[0].message,
            streamed("chat", events)["choices"][0]["message"],
        )
        assert (ours["content"], ours.get("reasoning")) == (theirs.content, getattr(theirs, "reasoning", None))
        assert [(call["id"], *call["function"].values()) for call in ours.get("tool_calls", ())] == [
            (call.id, call.function.name, call.function.arguments) for call in theirs.tool_calls or ()
        ]


def test_the_responses_sdk_reads_the_same_from_these_events():
    from openai import omit
    from openai.lib.streaming.responses import ResponseStreamState
    from openai.types import responses

    types = {
        "response.created": responses.ResponseCreatedEvent,
        "response.output_item.added": responses.ResponseOutputItemAddedEvent,
        "response.output_text.delta": responses.ResponseTextDeltaEvent,
        "response.output_item.done": responses.ResponseOutputItemDoneEvent,
        "response.completed": responses.ResponseCompletedEvent,
    }
    events = EVENTS["responses"](BODIES["responses"](Turn("It is 42", "Hm", [("f", {})])), random.Random(4))
    state = ResponseStreamState(input_tools=omit, text_format=omit)
    for event in events:
        handled = state.handle_event(types[event["type"]].model_validate(event))
    ours = APIS["responses"].read(streamed("responses", events)).message
    assert ours["content"] == handled[-1].response.output_text == "It is 42"


def test_anthropics_sdk_reads_the_same_from_these_events():
    from anthropic.lib.streaming._messages import accumulate_event
    from anthropic.types import Message, RawMessageStreamEvent
    from pydantic import TypeAdapter

    rng, check = random.Random(5), TypeAdapter(RawMessageStreamEvent).validate_python
    for _ in range(10):
        events, theirs, buffers = EVENTS["messages"](BODIES["messages"](random_turn(rng)), rng), None, {}
        for event in events:
            theirs = accumulate_event(event=check(event), current_snapshot=theirs, json_bufs=buffers)
        ours = Message.model_validate(streamed("messages", events))
        assert ours.model_dump(exclude_none=True) == theirs.model_dump(exclude_none=True)


def delta(finish=None, **fields):
    return {"choices": [{"delta": fields, "finish_reason": finish}]}


def call(arguments, name=None, **more):
    return {"function": {"name": name, "arguments": arguments}, **more}


@pytest.mark.parametrize(
    "pieces",
    [
        [call("{", "f", id="a", index=0), call("{", "g", id="b", index=1), call("}", index=0), call("}", index=1)],
        [call("{}", "f", id="a"), call("{}", "g", id="b")],
        [call("{}", "f", id="a", index=0), call("{}", "g", id="b", index=0)],
        [call("{", "f", id="a", index=0), call("}", "f", id="a", index=0), call("{}", "g", id="b", index=1)],
        [call("{", "f", id="a", index=0), call("}", "", id="", index=0), call("{}", "g", id="b", index=1)],
    ],
    ids=["interleaved", "no-index", "one-index", "repeated-name", "empty-id"],
)
def test_tool_calls_are_put_together_however_a_server_splits_them(pieces):
    body = streamed("chat", [*(delta(tool_calls=[piece]) for piece in pieces), delta("tool_calls")])
    calls = APIS["chat"].read(body).message["tool_calls"]
    assert [(call["id"], *call["function"].values()) for call in calls] == [("a", "f", "{}"), ("b", "g", "{}")]


def test_what_a_server_wants_back_survives_the_stream():
    signed = {"google": {"thought_signature": "s"}}
    events = [
        delta(reasoning_content="a", reasoning_details=[{"type": "reasoning.text", "text": "a", "index": 0}]),
        delta(reasoning_content="b", reasoning_details=[{"type": "reasoning.text", "text": "b", "index": 0}]),
        delta(reasoning_details=[{"type": "reasoning.text", "signature": "z", "index": 0}]),
        delta("stop", tool_calls=[call("{}", "f", id="a", extra_content=signed)]),
    ]
    message = APIS["chat"].read(streamed("chat", events)).message
    assert (message["reasoning_content"], message["tool_calls"][0]["extra_content"]) == ("ab", signed)
    assert message["reasoning_details"] == [{"type": "reasoning.text", "text": "ab", "index": 0, "signature": "z"}]


def test_a_completion_is_streamed_too():
    events = [{"choices": [{"text": "4"}]}, {"choices": [{"text": "2", "finish_reason": "length"}]}]
    assert APIS["completions"].read(streamed("completions", events))[:2] == (
        {"role": "assistant", "content": "42"},
        "truncated",
    )


FAILED = {"status": "failed", "output": [], "error": {"code": "server_error", "message": "died"}}


@pytest.mark.parametrize(
    ("api", "event", "kind"),
    [
        ("chat", {"error": {"message": "engine died", "code": 500}}, Kind.PASSING),
        ("chat", {"object": "error", "message": "over the maximum context length", "code": 400}, Kind.OVERFLOW),
        ("chat", delta("error") | {"error": {"message": "slow down", "code": 429}}, Kind.OVERLOAD),
        ("chat", {"choices": [{"error": {"message": "died"}, "finish_reason": "stop"}]}, Kind.PASSING),
        ("chat", {"error": {"message": "Inappropriate.", "code": "data_inspection_failed"}}, Kind.FILTERED),
        ("chat", b'error: {"message": "died", "code": 500}\n\n', Kind.PASSING),
        ("chat", b"data: {half\n\n", Kind.PASSING),
        ("chat", b"data: [1]\n\n", Kind.PASSING),
        ("responses", {"type": "error", "code": "rate_limit_exceeded", "message": "wait"}, Kind.OVERLOAD),
        ("responses", {"type": "response.failed", "response": FAILED}, Kind.PASSING),
        ("messages", {"type": "error", "error": {"type": "overloaded_error", "message": "Busy"}}, Kind.OVERLOAD),
    ],
)
def test_an_error_in_a_stream_spoils_it_although_the_rest_follows(api, event, kind):
    events = EVENTS[api](BODIES[api](Turn("wrong")), random.Random(6))
    body = streamed(api, [*events[:3], event, *events[3:]])
    assert is_error(body)
    assert fault_of(200, {}, body).kind is kind


def test_a_call_that_the_token_limit_cuts_in_half_is_a_truncated_reply():
    body = BODIES["messages"](Turn(calls=[("f", {"q": "long text"})])) | {"stop_reason": "max_tokens"}
    events = EVENTS["messages"](body, random.Random(7))
    assert APIS["messages"].read(streamed("messages", events[:3] + events[-3:])).ending == "truncated"


def test_an_endless_stream_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "STREAM_BYTES", 1000)
    with pytest.raises(Fault, match="over the limit of 1,000 bytes"):
        streamed("chat", [delta(content="x")] * 100)


@each_api
@pytest.mark.slow
def test_broken_streams_are_asked_again_and_whole_ones_are_reused_without_the_setting(project, serve, api):
    def reply(request):
        number = number_in(request)
        if asked(endpoint)[number] == 1 and number < len(BROKEN_STREAMS):
            return BROKEN_STREAMS[number](request)
        return wire.answer(request, Turn(add(request), "Let me add."))

    endpoint = serve(reply)
    command = ("run", project.spec(sums(8)), *model(endpoint), f"model.api={api}")
    summary = project.json(*command, "model.stream=true")
    assert (summary["metrics"]["accuracy"], len(endpoint.requests)) == (1, 8 + len(BROKEN_STREAMS))
    assert all(request.body["stream"] for request in endpoint.requests)
    usage = summary["usage"]["model"]
    assert (usage["input_tokens"], usage["cached_tokens"], usage["output_tokens"]) == (80, 32, 40)
    assert {answer["reasoning"] for answer in stored(project)} == {"Let me add."}
    assert project.json(*command)["counts"]["reused"] == 8


@pytest.mark.slow
def test_the_timeout_counts_silence(project, serve):
    def reply(request):
        events = wire.events_for(request, Turn(add(request)))
        if number_in(request) == 0:
            return wire.send_events(request, [*[b": alive\n\n"] * 40, *events], pause=0.1)
        return wire.send_events(request, events if number_in(request) == 1 else events[:2], then="hang")

    arguments = (*model(serve(reply)), "model.stream=true", "timeout=3", "retries=0")
    summary = project.json("run", project.spec(sums(3)), *arguments, code=3)
    assert (summary["counts"]["graded"], summary["metrics"]["accuracy"]) == (2, 1)
    assert "silence for the timeout of 3 s" in next(iter(summary["causes"]))


def test_servers_that_refuse_usage_ignore_the_setting_or_echo_the_key_in_pieces(project, serve):
    def reply(request):
        if "stream_options" in request.body:
            return error(400, "Unknown parameter: 'stream_options'.")
        return wire.answer(request, f"{add(request)} {KEY}") if number_in(request) else chat(add(request))

    result = project("run", project.spec(sums(2)), *reach(project, serve(reply)), "model.stream=true")
    assert "stream_options left out" in result.stderr
    assert sorted(answer["reply"] for answer in stored(project)) == ["0", "2 ***"]


@pytest.mark.embedded
@each_api
@pytest.mark.slow
def test_llama_cpp_streams_what_it_would_have_sent_whole(project, api):
    spec = project.spec([{"input": "What is the capital of France?", "ideal": "Paris"}], "template: includes\n")
    command = ("run", spec, "model=embedded", f"model.api={api}", "sampling.max_tokens=8")
    whole, streamed = (project.json(*command, f"model.stream={on}", f"output=runs/{on}") for on in ("false", "true"))
    assert whole["usage"] == streamed["usage"]
    assert (streamed["metrics"]["accuracy"], streamed["usage"]["model"]["unmetered"]) == (1, 0)
    assert len({(answer["reply"], answer["termination"]) for answer in stored(project)}) == 1


def test_an_empty_message_after_a_response_does_not_replace_it():
    texts = ("Let me look.", "Lima", "")
    output = [{"type": "message", "content": [{"type": "output_text", "text": text}]} for text in texts]
    assert APIS["responses"].read({"status": "completed", "output": output}).message["content"] == "Lima"

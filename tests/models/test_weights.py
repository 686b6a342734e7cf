"""Weights that change at a server while a run is under way."""

import asyncio

import pytest
from project import add, compare_sections, model, number_in, sums
from servers import llama_cpp, ollama, sglang, vllm

import evalspec
from evalspec.models import weights
from evalspec.models.connection import Connection


@pytest.fixture(autouse=True)
def in_project(project, monkeypatch):
    monkeypatch.chdir(project.path)


def change_after(endpoint, count, pages, reply):
    """From its next request on, the server has other pages, and gives this reply."""
    first = endpoint.reply

    def changing(request):
        if len(endpoint.requests) <= count:
            return first(request)
        endpoint.pages = pages
        return reply

    endpoint.reply = changing


@pytest.mark.parametrize(
    ("before", "after", "more"),
    [
        (vllm("/a"), vllm("/b"), []),
        (vllm("/a"), vllm("/b"), ["model.label=mine"]),
        (sglang("/a"), sglang("/a", "2"), []),
        (llama_cpp("/a"), llama_cpp("/b"), []),
        (ollama("1"), ollama("2"), []),
    ],
)
def test_no_reply_of_the_new_weights_is_scored(project, server, before, after, more):
    endpoint = server(before)
    change_after(endpoint, 7, after, "wrong")
    command = project.spec(sums(20)), [*model(endpoint), "concurrency=3", *more]
    with pytest.raises(evalspec.EvalspecError, match=r"so far came from .* now reports"):
        evalspec.run(*command)
    endpoint.pages, endpoint.reply = before, add
    summary = evalspec.run(*command).summary
    assert summary["metrics"]["accuracy"] == 1 and summary["counts"]["reused"] >= 5


def test_a_judges_weights_are_watched_too(project, server):
    judge = server(vllm("/a", "j"), compare_sections)
    change_after(judge, 2, vllm("/b", "j"), "Verdict: Incorrect")
    with pytest.raises(evalspec.EvalspecError, match=r"judge\.model\.label"):
        evalspec.run(project.spec(sums(4), "template: judge\n"), [*model(server()), *model(judge, "j", "judge.model")])


@pytest.mark.parametrize(("after", "reuse"), [({}, False), (vllm("/b"), True)], ids=["silent", "reuse"])
def test_the_run_goes_on_if_nothing_shows_a_change_or_the_user_allows_it(project, server, after, reuse):
    endpoint = server(vllm("/a"))
    change_after(endpoint, 1, after, "wrong")
    assert evalspec.run(project.spec(sums(3)), model(endpoint), reuse=reuse).summary["status"] == "complete"


@pytest.mark.parametrize("is_resumed", [True, False])
def test_a_server_that_was_still_starting_is_asked_again(project, server, is_resumed):
    endpoint, spec = server(vllm("/a")), project.spec(sums(4))
    if is_resumed:
        evalspec.run(spec, [*model(endpoint), "limit=2"])

    def started(request):
        endpoint.pages = vllm("/b" if is_resumed or len(endpoint.requests) > 2 else "/a")
        return str(number_in(request))

    endpoint.pages, endpoint.reply = {}, started
    with pytest.raises(evalspec.EvalspecError, match=r"came from root=/a, .* now reports root=/b"):
        evalspec.run(spec, [*model(endpoint), "concurrency=1"])
    assert len(endpoint.requests) == 3


def test_replies_do_not_go_on_waiting_for_a_server_that_hangs_on_its_weights(project, server, monkeypatch):
    monkeypatch.setattr(weights, "_LONGEST_GLANCE", 0.2)
    monkeypatch.setattr(weights, "_SLOW_SECONDS", 0.1)
    monkeypatch.setattr(weights, "_SLOW_SHARE", 0)
    endpoint, hung, get = server(vllm("/a")), [], Connection.get

    async def hanging(self, url, path):
        if endpoint.requests:
            hung.append(path)
            await asyncio.Event().wait()
        return await get(self, url, path)

    monkeypatch.setattr(Connection, "get", hanging)
    summary = evalspec.run(project.spec(sums(9)), [*model(endpoint), "concurrency=2"]).summary
    assert summary["metrics"]["accuracy"] == 1 and len(endpoint.requests) == 9 and hung.count("/v1/models") == 1

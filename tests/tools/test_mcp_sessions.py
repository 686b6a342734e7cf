"""Each rollout's own session at an MCP server, through the real command."""

import json
import sys
from pathlib import Path

import pytest
from agents import native, rows_for, turn
from counter_server import Counters
from endpoint import error
from project import model
from web import Web

COMMAND = [sys.executable, str(Path(__file__).with_name("counter_server.py"))]
FAILING = [sys.executable, str(Path(__file__).with_name("failing_server.py"))]


def adds_three_times(request):
    return native(("add", {})) if turn(request) < 3 else request.last


def spec_for(project, settings, questions="a"):
    agent = {"tools": [{"mcp": settings}]}
    return project.spec(rows_for(questions, "3"), f"template: match\nagent: {json.dumps(agent)}\n")


@pytest.fixture
def counters():
    counters = Counters()
    with Web({"/mcp": counters}) as web:
        counters.url = f"{web.url}/mcp"
        yield counters


@pytest.fixture(params=["stdio", "http"])
def server(request, counters):
    return {"command": COMMAND} if request.param == "stdio" else {"url": counters.url}


def test_each_rollout_has_a_session_of_its_own(project, serve, server):
    summary = project.json("run", spec_for(project, server, "ab"), *model(serve(adds_three_times)), "rollouts=2")
    assert summary["metrics"]["accuracy"] == 1


@pytest.mark.parametrize("changed", ["script", "variable"])
def test_answers_are_not_reused_unasked_once_the_server_has_changed(project, serve, changed):
    script, endpoint = Path(COMMAND[1]).read_text(), serve(adds_three_times)
    project.write("server.py", script)
    settings = {"command": [sys.executable, "server.py"], "env": {"MODE": "one", "API_KEY": "the-first-key"}}
    project("run", spec_for(project, settings), *model(endpoint))
    settings["env"]["API_KEY"] = "the-second-key"
    project("run", spec_for(project, settings), *model(endpoint))
    if changed == "script":
        project.write("server.py", f"{script}\nprint()\n")
    else:
        settings["env"]["MODE"] = "two"
    run = ["run", spec_for(project, settings), *model(endpoint)]
    assert "mcp (version" in project(*run, code=2).stderr
    project(*run, "--reuse")
    assert len(endpoint.requests) == 4


def test_a_shared_session_keeps_its_state_between_rollouts(project, serve):
    spec = spec_for(project, {"command": COMMAND, "shared": True}, "ab")
    summary = project.json("run", spec, *model(serve(adds_three_times)), "concurrency=1")
    assert sorted(row["prediction"] for row in project.rows(summary)) == ["3", "6"]


def interrupted_at_the_third_turn(project, serve, server):
    endpoint = serve(lambda request: error(400, "No.") if turn(request) == 2 else adds_three_times(request))
    run = ["run", spec_for(project, server), *model(endpoint)]
    project(*run, code=3)
    endpoint.reply = adds_three_times
    endpoint.requests.clear()
    return run, endpoint


def test_a_resumed_rollout_gets_its_state_back_and_pays_for_no_turn_again(project, serve):
    run, endpoint = interrupted_at_the_third_turn(project, serve, {"command": COMMAND})
    assert project.json(*run)["metrics"]["accuracy"] == 1
    assert list(map(turn, endpoint.requests)) == [2, 3]


def test_a_resumed_rollout_goes_back_to_the_first_result_that_differs(project, serve, counters):
    run, endpoint = interrupted_at_the_third_turn(project, serve, {"url": counters.url})
    counters.start = 10
    summary = project.json(*run)
    (row,) = project.rows(summary)
    assert [message["content"] for message in row["transcript"] if message["role"] == "tool"] == ["11", "12", "13"]
    assert (list(map(turn, endpoint.requests)), summary["usage"]["model"]["requests"]) == ([1, 2, 3], 5)


@pytest.mark.parametrize(
    ("status", "shared", "total"),
    [(404, False, "3"), (404, True, "1"), pytest.param(400, False, "3", marks=pytest.mark.slow)],
    ids=["own", "shared", "status-400"],
)
def test_an_expired_session_is_renewed(project, serve, counters, status, shared, total):
    def reply(request):
        if turn(request) in (1, 2):
            counters.sessions.clear()
        return adds_three_times(request)

    counters.unknown, endpoint = status, serve(reply)
    summary = project.json("run", spec_for(project, {"url": counters.url, "shared": shared}), *model(endpoint))
    assert ([row["prediction"] for row in project.rows(summary)], len(endpoint.requests)) == ([total], 4)


@pytest.mark.slow
def test_a_server_that_ends_every_session_is_an_error(project, serve, counters):
    def forgetful(request):
        if b"tools/call" in request.body:
            counters.sessions.clear()
        return counters(request)

    with Web({"/mcp": forgetful}) as web:
        spec = spec_for(project, {"url": f"{web.url}/mcp"})
        assert "keeps ending its sessions" in project("run", spec, *model(serve(adds_three_times)), code=3).stderr


def test_only_what_the_spec_takes_from_the_environment_is_hidden(project, serve):
    secret = "it's-s3cret"
    project.env |= {"DSN": secret, "POSTGRES_PASSWORD": "postgres"}
    endpoint = serve(lambda request: request.last if turn(request) else native(("echo", {})))
    spec = spec_for(project, {"command": [*COMMAND, "--dsn=${oc.env:DSN}"]})
    dying = [sys.executable, "-c", "import sys; sys.exit(sys.argv[1])", "${oc.env:DSN}"]
    done = [project("validate", spec), project("run", spec, *model(endpoint))]
    done.append(project("run", spec_for(project, {"command": dying}), *model(endpoint), code=2))
    assert endpoint.requests[-1].last == "postgres --dsn=***"
    written = [path.read_text() for path in (project.path / "runs").rglob("*") if path.is_file()]
    assert [text for text in [*written, *(each.stdout + each.stderr for each in done)] if "s3cret" in text] == []


@pytest.mark.parametrize("block", ["agent", "environment"])
def test_a_key_in_a_servers_env_is_hidden_when_the_server_fails(project, serve, block):
    key = "written-in-the-spec"
    server = {"command": FAILING, "env": {"ITS_TOKEN": key}}
    settings = {"tools": [{"mcp": server}]} if block == "agent" else {"mcp": server}
    spec = project.spec(rows_for(["q"]), f"template: match\n{block}: {json.dumps(settings)}")
    endpoint = serve(lambda request: native(("die" if turn(request) else "fail", {})))
    said = project("run", spec, *model(endpoint), code=3).stderr
    stored = "".join(path.read_text() for path in project.path.glob("runs/**/*.jsonl"))
    assert "*** was refused" in stored
    assert key not in said + stored + "".join(request.last for request in endpoint.requests)

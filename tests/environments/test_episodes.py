"""An agent in an MCP environment, with and without a simulated user."""

import json

import pytest
from agents import native, rows_for, scripted, tagged, turn
from endpoint import chat, error
from project import model
from worlds import Failed, Tally

import evalspec
from evalspec.support.errors import EvalspecError

ADD = native(("add", {}))


@pytest.fixture
def run(project, worlds, monkeypatch):
    monkeypatch.chdir(project.path)

    def run_it(goals, *overrides):
        rows = [{"id": name, "input": name, "goal": goal} for name, goal in goals.items()]
        text = f"template: reward\nenvironment: {{mcp: {{url: '{worlds.url}'}}, ends_on: [submit]}}\n"
        return evalspec.run(project.spec(rows, text), overrides)

    return run_it


def by_id(done):
    return {row["id"]: row for row in done.rows()}


def adds_three(request):
    return ADD if turn(request) < 3 else "Done."


def as_user(endpoint):
    return model(endpoint, "u", "user.model")


def said(request):
    return [(message["role"], message.get("content")) for message in request.body["messages"]]


def test_every_ending_is_verified(run, serve):
    scripts = {
        "answers": [ADD, "Done."],
        "is wrong": ["Done."],
        "is silent": [ADD, ""],
        "runs out": [ADD] * 3,
        "is cut": [ADD, chat("I", "length")],
        "submits": [native(("add", {}), ("submit", {}), ("add", {}))],
        "fails to submit": [native(("submit", {"fails": True})), ADD, "Done."],
        "cheats": [native(("verify", {}), ("reset", {"row": {"goal": 0}})), "Done."],
    }
    endpoint = serve(scripted(scripts))
    command = (dict.fromkeys(scripts, 1) | {"runs out": 3}, *model(endpoint), "agent.max_turns=3")
    done = run(*command)
    assert {name: (row["termination"], row["score"]) for name, row in by_id(done).items()} == {
        "answers": ("answer", 1),
        "is wrong": ("answer", 0),
        "is silent": ("answer", 1),
        "runs out": ("max_turns", 1),
        "is cut": ("truncated", 1),
        "submits": ("ended", 1),
        "fails to submit": ("answer", 1),
        "cheats": ("answer", 0),
    }
    assert (done.summary["metrics"]["total"], done.summary["counts"]["no_answer"]) == (1, 0)
    first = endpoint.requests[0]
    assert said(first)[0] == ("system", "Count.")
    assert [tool["function"]["name"] for tool in first.body["tools"]] == ["add", "phone_add", "submit"]


def test_regrading_at_a_limit_needs_no_environment(run, serve, worlds):
    command = ({"a": 2}, *model(serve(adds_three)), "agent.max_turns=2")
    assert run(*command).summary["headline"]["value"] == 1
    worlds.is_down = True
    summary = run(*command, "reward.at_limit=zero").summary
    assert (summary["status"], summary["headline"]["value"]) == ("complete", 0)


def test_rollouts_have_states_of_their_own_and_wait_for_room(run, serve, worlds):
    calls = []
    worlds.make.call = lambda world, name, arguments: calls.append(name) or Tally.call(world, name, arguments)
    done = run({"a": 3, "b": 3}, *model(serve(adds_three)), "rollouts=3", "environment.concurrency=1")
    assert done.summary["metrics"]["pass^3"] == 1
    assert calls == ["reset", "add", "add", "add", "verify"] * 6


def test_the_jobs_of_a_sweep_take_turns_at_a_server_that_has_room_for_one(project, serve, worlds):
    calls = []
    worlds.make.call = lambda world, name, arguments: calls.append(name) or Tally.call(world, name, arguments)
    text = f"template: reward\nenvironment: {{mcp: {{url: '{worlds.url}'}}, concurrency: 1}}\n"
    project("run", project.spec([{"input": "a", "goal": 3}], text), "-m", *model(serve(adds_three), "m,n,o"))
    assert calls == ["reset", "add", "add", "add", "verify"] * 3


def test_a_fault_of_the_setup_is_never_a_score(run, serve, worlds):
    def verify(world, messages, termination):
        if world.goal == "fails":
            raise Failed("no database")
        return world.goal

    worlds.make.verify = verify
    given = ["fails", "", "fine", "NaN", '{"total": 1}', '{"reward": null}', "7", "0.5"]
    done = run({f"q{n}": text for n, text in enumerate(given)}, *model(serve(lambda request: "Done.")))
    assert [row["status"] for row in done.rows()] == [*["error"] * 6, "ungraded", "graded"]


@pytest.mark.parametrize(
    ("change", "repaid", "reward"),
    [({}, [2, 3], 1), ({"start": 1}, [1, 2, 3], 0), ({"policy": "Count well."}, [0, 1, 2, 3], 1)],
    ids=["nothing", "a-result", "the-system-message"],
)
def test_an_interrupted_rollout_repays_only_from_what_differs(run, serve, worlds, change, repaid, reward):
    endpoint = serve(lambda request: error(400, "No.") if turn(request) == 2 else adds_three(request))
    assert run({"a": 3}, *model(endpoint)).summary["counts"]["errors"] == 1
    for name, value in change.items():
        setattr(worlds.make, name, value)
    endpoint.reply, endpoint.requests = adds_three, []
    summary = run({"a": 3}, *model(endpoint)).summary
    assert (list(map(turn, endpoint.requests)), summary["headline"]["value"]) == (repaid, reward)
    assert summary["usage"]["model"]["requests"] == 2 + len(repaid)


def test_a_users_message_that_is_reused_after_going_back_is_counted_once(run, serve, worlds):
    agent = serve(lambda request: error(400, "No.") if turn(request) == 2 else talks_and_adds(request))
    user = serve(lambda request: ["Please count.", "Go on.", "###STOP###"][turn(request)])
    command = ({"a": 2}, *model(agent), *as_user(user))
    assert run(*command).summary["counts"]["errors"] == 1
    worlds.make.start, agent.reply = 1, talks_and_adds
    usage = run(*command).summary["usage"]
    assert usage["user"]["requests"] == len(user.requests) == 3


def test_calls_whose_results_overflowed_are_made_again_after_an_interruption(run, serve, worlds):
    worlds.make.phone_add = lambda world: f"{world.add()} " * 1000
    endpoint = serve(lambda request: error(400, "No.") if turn(request) else native(("phone_add", {})))
    command = ({"a": 1}, *model(endpoint), "agent.max_context_tokens=200")
    run(*command)
    endpoint.reply = lambda request: "Done."
    [row] = run(*command).rows()
    assert (row["termination"], row["score"], len(endpoint.requests)) == ("max_context", 1, 3)


def test_another_row_or_user_is_another_answer(run, serve):
    agent, user = serve(lambda request: "Hello."), serve(lambda request: "###STOP###" if turn(request) else "Hi.")
    command = (*model(agent), *as_user(user))
    changes = [(0, []), (0, []), (1, []), (0, ["user.opening=Yes"]), (0, ["user.model.name=v"])]
    reused = [run({"a": goal}, *command, *change).summary["counts"]["reused"] for goal, change in changes]
    assert reused == [0, 1, 0, 0, 0]


def talks_and_adds(request):
    return [native(("add", {}), content="Aside."), "<think>Hm.</think>Now you.", "Anything else?"][turn(request)]


def asks_and_adds(request):
    return ["Please count.", native(("phone_add", {})), "I did.", "No. ###STOP###"][turn(request)]


def test_agent_and_user_see_only_their_own_sides(run, project, serve):
    agent, user = serve(talks_and_adds), serve(asks_and_adds)
    done = run({"my secret": 2}, *model(agent), *as_user(user), "user.tools=[phone_*]")
    [row] = done.rows()
    assert (row["termination"], row["score"], row["prediction"]) == ("user_stop", 1, "Anything else?")
    assert [done.summary["usage"][role]["requests"] for role in ("model", "user")] == [3, 4]
    assert said(agent.requests[-1]) == [
        ("system", "Count."),
        ("user", "Please count."),
        ("assistant", "Aside."),
        ("tool", "1"),
        ("assistant", "<think>Hm.</think>Now you."),
        ("user", "I did."),
    ]
    system, *rest = said(user.requests[-1])
    assert "my secret" in system[1]
    assert rest == [
        ("user", "Hi! How can I help you today?"),
        ("assistant", "Please count."),
        ("user", "Now you."),
        ("assistant", ""),
        ("tool", "2"),
        ("assistant", "I did."),
        ("user", "Anything else?"),
    ]
    offered = [[tool["function"]["name"] for tool in one.requests[0].body["tools"]] for one in (agent, user)]
    assert offered == [["add", "submit"], ["phone_add"]]

    shown = project("show", done.path, "--id", "my secret").stdout
    for part in (
        "[user's brief]",
        "[call add]",
        "[user call phone_add]",
        "[user result phone_add]",
        "reward 1, total 2",
    ):
        assert part in shown
    trained_on = project("export", done.path, "--format", "chat").stdout
    assert "my secret" not in trained_on and "phone_add" not in trained_on
    project.write("exported.jsonl", [row])
    assert project.json("grade", "spec.yaml", "exported.jsonl")["headline"]["value"] == 1


@pytest.mark.parametrize("bad", [" ", chat("I d", "length"), error], ids=["empty", "cut", "failed"])
def test_a_bad_message_of_the_user_is_an_error_and_only_it_is_asked_again(run, serve, bad):
    agent = serve(talks_and_adds)
    user = serve(
        lambda request: asks_and_adds(request) if turn(request) < 2 else error(400, "No.") if bad is error else bad
    )
    command = ({"a": 2}, *model(agent), *as_user(user), "user.tools=[phone_add]")
    [row] = run(*command).rows()
    assert row["status"] == "error" and "the user model failed" in row["error"]
    user.reply = asks_and_adds
    assert run(*command).summary["headline"]["value"] == 1
    assert (len(agent.requests), len(user.requests)) == (3, 5)


def test_a_user_talks_to_an_application_until_the_limit(project, serve, monkeypatch):
    monkeypatch.chdir(project.path)
    app, user = (
        serve(lambda request: {"text": f"Reply {len(request.body['messages'])}"}),
        serve(lambda request: "More."),
    )
    settings = {"name": "app", "provider": "http", "base_url": app.url, "request": {"messages": "{{ messages }}"}}
    text = f"template: match\nagent: {{max_turns: 2}}\nmodel: {json.dumps(settings | {'reply': 'text'})}\n"
    [row] = evalspec.run(project.spec(rows_for(["my secret"], "Reply 3"), text), as_user(user)).rows()
    assert (row["termination"], row["correct"]) == ("max_turns", True)
    assert said(app.requests[-1]) == [("user", "More."), ("assistant", "Reply 1"), ("user", "More.")]


def test_scripted_turns_work_with_an_agent(project, serve, worlds, monkeypatch):
    monkeypatch.chdir(project.path)
    scripts = {"whole": [ADD, "1", ADD, "2"], "cut short": [ADD, ADD, ADD, "2"]}
    rows = [row | {"goal": 2, "later": ["Again."]} for row in rows_for(scripts, "2")]
    spec = project.spec(rows, f"template: match\nenvironment: {{mcp: {{url: '{worlds.url}'}}}}\n")
    done = by_id(evalspec.run(spec, [*model(serve(scripted(scripts))), "data.fields.turns=later", "agent.max_turns=4"]))
    assert [message["content"] for message in done["whole"]["transcript"]][2:] == ["1", "Again.", None, "2", "2"]
    assert [(row["termination"], row["correct"]) for row in done.values()] == [("answer", True), ("max_turns", False)]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["environment=null"], "takes its score from an environment"),
        (["environment.ends_on=[sumbit]"], 'no tool "sumbit". Did you mean "submit"'),
        (["user=u", "user.tools=[fone_*]"], 'no tool "fone_'),
        (["user=u", "data.fields.turns=goal"], "would not reach it"),
        (["environment.mcp.shared=true"], "made anew for each rollout"),
        (["environment.setup=ls"], "it is for a container"),
        (["agent.tools=[bash]"], "bash runs in a container"),
    ],
)
def test_a_mistake_is_refused_before_any_request(run, serve, overrides, message):
    endpoint = serve(adds_three)
    at = [f"user.model.base_url={endpoint.url}"] if "user=u" in overrides else []
    with pytest.raises(EvalspecError, match=message):
        run({"a": 3}, *model(endpoint), *overrides, *at)
    assert not endpoint.requests


def test_a_server_without_a_verifier_is_refused_for_rewards(run, serve, worlds):
    worlds.make.tools = ("reset", "add", "submit")
    with pytest.raises(EvalspecError, match="nothing gives a reward"):
        run({"a": 3}, *model(serve(adds_three)))


def test_a_reward_can_be_one_check_among_others(run, serve):
    checks = "checks=[{name:state,template:reward},{name:short,assert:'answer|length<3'}]"
    metrics = run({"a": 3}, *model(serve(adds_three)), "template=checks", checks).summary["metrics"]
    assert (metrics["check:state"], metrics["check:short"]) == (1, 0)


def test_a_user_talks_to_an_agent_that_calls_by_tags(run, serve):
    agent = serve(lambda request: [tagged("add", {}), "<think>So.</think><answer>It is 1.</answer>"][turn(request)])
    user = serve(lambda request: "###STOP###" if turn(request) else "Count.")
    [row] = run({"a": 1}, *model(agent), *as_user(user), "agent.protocol=tags").rows()
    assert (row["score"], user.requests[-1].last) == (1, "It is 1.")

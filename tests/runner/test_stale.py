"""Stored replies stand for a model only while there is reason to think that it is the same one."""

import json
import logging

import pytest
from endpoint import chat
from project import add, compare_sections, model, sums
from servers import llama_cpp, ollama, sglang, vllm

import evalspec
from evalspec.models import weights

WAYS_ON = ("--reuse", "--fresh", "model.label")


@pytest.fixture(autouse=True)
def in_project(project, monkeypatch):
    monkeypatch.chdir(project.path)
    monkeypatch.setattr(logging.getLogger("evalspec"), "propagate", True)


def is_reused(spec, overrides):
    try:
        return evalspec.run(spec, overrides).summary["counts"]["reused"] > 0
    except evalspec.EvalspecError as error:
        assert "--reuse" in str(error)
        return False


def pool(*servers):
    return ["model=m", f"model.base_url=[{','.join(each.url for each in servers)}]"]


@pytest.mark.parametrize(
    ("before", "after", "at_same_url", "at_other_url"),
    [
        (vllm("/a"), vllm("/a"), True, True),
        (vllm("m"), vllm("m"), True, True),
        (vllm("/a"), vllm("/b"), False, False),
        (vllm("/a"), {}, True, False),
        ({}, vllm("/a"), True, False),
        ({}, {}, True, False),
        (sglang("/a"), sglang("/a"), True, True),
        (sglang("/a"), sglang("/a", "2"), False, False),
        (sglang("/a"), sglang("/b"), False, False),
        (sglang(None), sglang(None), True, False),
        (llama_cpp("/a"), llama_cpp("/a"), True, True),
        (llama_cpp("/a"), llama_cpp("/a", 8), False, False),
        (llama_cpp(None), llama_cpp(None), True, False),
        (ollama("1"), ollama("1"), True, True),
        (ollama("1"), ollama("2"), False, False),
    ],
)
def test_a_servers_replies_are_reused_by_its_weights(project, server, before, after, at_same_url, at_other_url):
    spec, first, second = project.spec(sums(2)), server(before), server(after)
    evalspec.run(spec, model(first))
    first.pages = after
    assert (is_reused(spec, model(first)), is_reused(spec, model(second))) == (at_same_url, at_other_url)
    assert (len(first.requests), len(second.requests)) == (2, 0)


def test_the_refusal_names_three_ways_on_and_each_works(project, server):
    endpoint = server(vllm("/step-1"))
    command = ["run", project.spec(sums(2)), *model(endpoint)]
    project(*command)
    endpoint.pages = vllm("/step-2")
    said = project(*command, code=2).stderr
    assert all(word in said for word in (*WAYS_ON, "/step-1", "/step-2"))
    for way, requests in (("--reuse", 2), ("model.label=two", 4), ("--fresh", 6)):
        project(*command, way)
        assert len(endpoint.requests) == requests


def test_a_label_and_a_hosted_name_are_always_reused(project, server, monkeypatch):
    spec, first, second = project.spec(sums(1)), server(vllm("/a")), server(vllm("/b"))
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    for endpoint in (first, second):
        monkeypatch.setenv("OPENAI_BASE_URL", endpoint.url)
        evalspec.run(spec, [*model(endpoint), "model.label=mine"])
        evalspec.run(spec, ["model=hosted"])
    assert (len(first.requests), len(second.requests)) == (2, 0)


def test_an_own_servers_answers_do_not_pass_for_the_hosted_models(project, server, monkeypatch):
    spec = project.spec(sums(1))
    evalspec.run(spec, model(server()))
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    monkeypatch.setenv("OPENAI_BASE_URL", server().url)
    assert not is_reused(spec, ["model=m"])


def test_a_pool_that_keeps_a_url_is_at_the_same_url(project, server):
    spec, (a, b, c, d) = project.spec(sums(1)), [server() for _ in range(4)]
    evalspec.run(spec, pool(a, b))
    assert [is_reused(spec, pool(*servers)) for servers in ((a, c), (b, c), (c, d))] == [True, True, False]


def test_a_pool_of_different_models_is_refused(project, server):
    spec, usual, other = project.spec(sums(2)), server(vllm("/a")), server(reply=lambda _: chat("0", model="other"))
    other.answers_pings = False
    with pytest.raises(evalspec.EvalspecError, match=r'"served" at .*"other" at'):
        evalspec.run(spec, pool(usual, other))
    assert not usual.requests
    assert evalspec.run(spec, pool(usual, server(vllm("/copy/a")))).summary["status"] == "complete"


def test_a_name_that_the_server_does_not_serve_is_refused_in_a_sweep_before_any_job(project, server):
    endpoint = server(vllm("/x", "Org/Step-1000"))
    command = ["run", project.spec(sums(1)), f"model.base_url={endpoint.url}", "-m", "model=step-1000,step-100"]
    assert 'serves only "Org/Step-1000"' in project(*command, code=2).stderr
    assert not endpoint.requests


@pytest.mark.parametrize(
    ("name", "listed", "is_part"),
    [
        ("qwen3-8b", "/models/Qwen3-8B-Q4.gguf", True),
        ("step-100", "step-100.gguf", True),
        ("m", "m:latest", True),
        ("step-100", "step-1000", False),
        ("qwen2", "qwen2.5", False),
        ("7b", "llama-17b", False),
        ("5b", "qwen-1.5b", False),
        ("llama", "qwen", False),
    ],
)
def test_a_name_is_part_of_another_without_cutting_a_number(name, listed, is_part):
    assert weights.is_part_of(name, listed) is is_part


def test_a_file_is_known_by_its_content(tmp_path):
    for name, content in {"a": b"1" * 100_000, "copy": b"1" * 100_000, "tuned": b"1" * 99_999 + b"2"}.items():
        (tmp_path / name).write_bytes(content)
    a, copy, tuned = (weights.of_file(tmp_path / name) for name in ("a", "copy", "tuned"))
    assert weights.are_same(a, copy) and weights.differ(a, tuned)


def test_min_needs_a_new_answer_from_a_server(project, server):
    command = ["run", project.spec(sums(2)), *model(server()), "--min", "1"]
    project(*command)
    assert "no answer would be new" in project(*command, code=2).stderr
    project(*command, "--reuse")


def test_min_refuses_a_demo(project):
    assert "demo" in project("run", "gsm8k", "--min", "0", code=2).stderr


@pytest.mark.parametrize("change", [[], ["grading.until=STOP"]], ids=["same", "other-grade-key"])
def test_a_judges_replies_are_held_to_the_same_table(project, server, change):
    spec, endpoint, judge = project.spec(sums(2), "template: judge\n"), server(), server(vllm("/a"), compare_sections)
    overrides = [*model(endpoint), *model(judge, key="judge.model")]
    evalspec.run(spec, overrides)
    judge.pages = vllm("/b")
    with pytest.raises(evalspec.EvalspecError, match=r"judge\.model\.label"):
        evalspec.run(spec, overrides + change)
    evalspec.run(spec, overrides + change, reuse=True)
    assert len(judge.requests) == 2
    evalspec.run(spec, [*overrides, "judge.prompt=factuality"])  # which reuses none of them
    assert len(judge.requests) > 2


def test_a_python_judge_is_reused_while_its_code_is_the_same(project, server):
    spec, code = project.spec(sums(1), "template: judge\n"), "def judge(messages):\n    return 'Verdict: {}'\n"
    overrides = [*model(server()), "judge=python:stale_judge:judge"]
    project.write("stale_judge.py", code.format("Correct"))
    assert [is_reused(spec, overrides) for _ in range(2)] == [False, True]
    project.write("stale_judge.py", code.format("Incorrect"))
    with pytest.raises(evalspec.EvalspecError, match="other code"):
        evalspec.run(spec, overrides)


def test_answers_that_rest_on_another_tool_are_refused(project, server):
    spec, endpoint = project.spec(sums(1)), server()
    tools = [[f'agent.tools=[{{"search": {{"url": "http://127.0.0.1:{port}"}}}}]'] for port in (8, 8, 9)]
    assert [is_reused(spec, model(endpoint) + each) for each in tools] == [False, True, False]
    assert len(endpoint.requests) == 1


# Applications


def application(endpoint):
    request = '{"messages": "{{ messages }}"}'
    return [
        *model(endpoint),
        "model.provider=http",
        f"model.request={request}",
        "model.reply=choices.0.message.content",
    ]


def test_a_broken_application_fails_though_it_passed_before(project, server):
    endpoint = server()
    command = ["run", project.spec(sums(2)), *application(endpoint), "--min", "1"]
    before = project.json(*command)
    endpoint.reply = lambda _: "broken"
    after = project.json(*command, code=1)
    assert [evalspec.load_run(run["path"]).summary["headline"]["value"] for run in (before, after)] == [1, 0]
    assert project.json(*command, "--reuse", code=1)["path"] == after["path"]
    assert len(endpoint.requests) == 4


@pytest.mark.parametrize("other", ["template=includes", "limit=3"])
def test_another_run_takes_an_applications_answers_only_with_reuse(project, server, other):
    spec, endpoint = project.spec(sums(3)), server()
    evalspec.run(spec, [*application(endpoint), "limit=2"])
    with pytest.raises(evalspec.EvalspecError) as refused:
        evalspec.run(spec, [*application(endpoint), other])
    assert all(way in str(refused.value) for way in WAYS_ON)
    assert evalspec.run(spec, [*application(endpoint), other], reuse=True).summary["counts"]["reused"] == 2


def test_a_judge_is_paid_only_for_an_applications_changed_answers(project, server):
    spec, endpoint, judge = project.spec(sums(3), "template: judge\n"), server(), server(reply=compare_sections)
    overrides = [*application(endpoint), *model(judge, "j", "judge.model")]
    evalspec.run(spec, overrides)
    endpoint.reply = lambda request: add(request).replace("4", "5")
    for asked in (6, 9):
        assert evalspec.run(spec, overrides).summary["headline"]["value"] == pytest.approx(2 / 3)
        assert (len(endpoint.requests), len(judge.requests)) == (asked, 4)


def test_shards_of_an_application_add_up_in_every_round(project, server):
    spec, endpoint = project.spec(sums(4)), server()
    for asked in (4, 8):
        for part in (["shard=1/2"], ["shard=2/2"], []):
            evalspec.run(spec, application(endpoint) + part)
        assert len(endpoint.requests) == asked


def test_jobs_of_one_command_share_an_applications_answers(project, server):
    endpoint = server()
    command = ["run", project.spec(sums(2)), *application(endpoint), "-m", "template=match,includes", "--json"]
    for asked in (2, 4):
        assert [json.loads(line)["status"] for line in project(*command).stdout.splitlines()] == ["complete"] * 2
        assert len(endpoint.requests) == asked

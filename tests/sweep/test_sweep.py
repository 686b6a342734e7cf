"""run -m."""

import asyncio
import json
import os
import signal
import socket
import time

import pytest
from endpoint import error
from project import add, model, number_in, sums
from scripts import hang, stored, until


def by_model(request):
    wrong = {"org/a:7b": 0, "通义": 1, "1.10": 20}.get(request.body["model"])
    if wrong is None:
        return error(404, f"The model `{request.body['model']}` does not exist.")
    return add(request) if number_in(request) >= wrong else "x"


def test_a_failing_job_stops_no_other_and_the_table_ranks_the_rest(project, serve):
    command = [
        "run",
        project.spec(sums(30)),
        "-m",
        "model=1.10,gone,org/a:7b,通义",
        f"model.base_url={serve(by_model).url}",
    ]
    done = project(*command, code=2)
    lines = done.stdout.splitlines()
    assert [line.split()[:3] for line in lines[1:5]] == [
        ["1", "model=org/a:7b", "100.0%"],
        ["2", "model=通义", "96.7%"],
        ["3", "model=1.10", "33.3%"],
        ["-", "model=gone", "n/a"],
    ]
    assert "tied" in lines[2] and "worse" in lines[3] and "does not exist" in done.stderr
    assert sorted(path.name for path in project.path.iterdir()) == ["data.jsonl", "runs", "spec.yaml"]


def test_a_repeated_job_shares_its_rank_and_lowers_no_other(project, serve):
    options = ["model=1.10,org/a:7b", "concurrency=2,3", f"model.base_url={serve(by_model).url}"]
    lines = project("run", project.spec(sums(30)), "-m", *options).stdout.splitlines()
    assert [line.split()[:2] for line in lines[1:5]] == [["1", "model=org/a:7b"]] * 2 + [["2", "model=1.10"]] * 2
    assert ["same answers as" in line for line in lines[1:5]] == [False, True, False, True]


def test_jobs_on_other_data_are_ranked_apart(project, serve):
    project.write("hard.jsonl", sums(40)[:20])
    project.write("easy.jsonl", sums(40)[20:])
    options = ["model=1.10,通义", "data=hard.jsonl,easy.jsonl", f"model.base_url={serve(by_model).url}"]
    lines = project("run", project.spec(sums(1)), "-m", *options).stdout.splitlines()
    assert [line.split()[:3] for line in lines[1:5]] == [
        ["1", "model=通义", "data=hard.jsonl"],
        ["2", "model=1.10", "data=hard.jsonl"],
        ["1", "model=1.10", "data=easy.jsonl"],
        ["1", "model=通义", "data=easy.jsonl"],
    ]
    assert "worse" in lines[2] and "question set 2" in lines[3]


def test_a_job_with_one_lucky_answer_is_not_the_best(project, serve):
    endpoint = serve(lambda r: by_model(r) if r.body["model"] != "x" else error(500, "no") if number_in(r) else add(r))
    options = ["model=x,1.10,通义", f"model.base_url={endpoint.url}", "retries=0"]
    lines = project("run", project.spec(sums(30)), "-m", *options, code=3).stdout.splitlines()
    assert [line.split()[1] for line in lines[1:4]] == ["model=通义", "model=1.10", "model=x"]
    assert "worse" in lines[2] and "100.0%" in lines[3]


@pytest.mark.slow
def test_jobs_share_answers_and_fresh_applies_once(project, serve):
    endpoint = serve(add)
    command = [
        "run",
        "-m",
        project.spec(sums(4)),
        "model=m",
        f"model.base_url={endpoint.url}",
        "template=match,fuzzy",
        "limit=range(3,5)",
    ]
    summaries = [json.loads(line) for line in project(*command, "--json").stdout.splitlines()]
    assert [summary["counts"]["samples"] for summary in summaries] == [3, 4, 3, 4] and len(endpoint.requests) == 4
    project(*command, "--fresh")
    assert len(endpoint.requests) == 8


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("rollouts=1,0", "rollouts is 0"),
        ("few_shot=0,9", "only 2 examples"),
        ("model.base_url={0},{0}/other", "model.label"),
        ("agent={{tools:[{{search:{{url:'{0}'}}}}]}} agent.tools.0.search.url={0},{0}/other", "search.url alone"),
        ("hydra/launcher=nothing", "Hydra could not launch"),
        ("seed=range(100000)", "over the limit"),
    ],
)
@pytest.mark.slow
def test_every_job_is_checked_before_the_first_starts(project, serve, override, message):
    endpoint = serve(add)
    arguments = ["model=m", f"model.base_url={endpoint.url}", *override.format(endpoint.url).split()]
    assert message in project("run", project.spec(sums(3)), "-m", *arguments, code=2).stderr
    assert not endpoint.requests


def test_ctrl_c_ends_the_whole_sweep(project, serve):
    async def slowly(request):
        await asyncio.sleep(0.3)
        return add(request)

    endpoint = serve(slowly)
    process = project.start("run", project.spec(sums(500)), "-m", "model=a,b", f"model.base_url={endpoint.url}")
    endpoint.wait_for(1)
    process.send_signal(signal.SIGINT)
    stdout = project.finish(process, 130).stdout
    assert "interrupted" in stdout and "not run" in stdout
    assert {request.body["model"] for request in endpoint.requests} == {"a"}


def held_sweep(project, serve, *options):
    """A sweep whose first two jobs each wait for two replies, until `released` gets an item."""
    released = []
    endpoint = serve(until(released))
    command = ["run", project.spec(sums(9)), "-m", f"model.base_url={endpoint.url}", "concurrency=2", *options]
    process = project.start(*command, start_new_session=True)
    endpoint.wait_for(4)
    return process, endpoint, released


@pytest.mark.skipif(os.name != "posix", reason="signals a process group")
@pytest.mark.parametrize(
    ("options", "to_group"),
    [
        ("model=a,b,c hydra/launcher=joblib hydra.launcher.n_jobs=2", False),
        ("model=a,b hydra/launcher=joblib hydra.launcher.n_jobs=3", True),
        ("model=a,b hydra/launcher=submitit_local", True),
    ],
)
@pytest.mark.slow
def test_a_signal_stops_a_launchers_jobs_and_keeps_what_is_in_flight(project, serve, options, to_group):
    process, endpoint, released = held_sweep(project, serve, *options.split())
    os.killpg(process.pid, signal.SIGINT) if to_group else process.terminate()
    next(line for line in process.stderr if "Waiting for the requests" in line)
    time.sleep(1)  # for the jobs to hear of it
    released.append(True)
    assert project.finish(process, 130).stdout.count("2/9") == 2
    assert len(stored(project)) == len(endpoint.requests) == 4


@pytest.mark.skipif(os.name != "posix", reason="sends signals")
@pytest.mark.slow
def test_a_second_signal_ends_a_launchers_jobs_at_once(project, serve):
    process, endpoint, _ = held_sweep(project, serve, "model=a,b,c", "hydra/launcher=joblib", "hydra.launcher.n_jobs=2")
    process.terminate()
    next(line for line in process.stderr if "Waiting for the requests" in line)
    process.terminate()
    project.finish(process, 130)  # which reads until no worker holds the pipes
    assert len(endpoint.requests) == 4


@pytest.mark.parametrize("other", ["shard=null", "shard=2/3"])
@pytest.mark.slow
def test_a_running_shard_keeps_out_what_would_ask_its_questions_again(project, serve, other):
    endpoint = serve(hang)
    command = ["run", project.spec(sums(6)), *model(endpoint)]
    project.start(*command, "shard=1/2")
    endpoint.wait_for(3)
    assert "another evalspec process" in project(*command, other, code=2).stderr
    endpoint.reply = add
    assert project.json(*command, "shard=2/2")["counts"]["graded"] == 3


@pytest.mark.parametrize(
    "launcher",
    [
        pytest.param("joblib", marks=pytest.mark.slow),
        pytest.param("submitit_local", marks=pytest.mark.slow),
        pytest.param("ray", marks=pytest.mark.ray),
    ],
)
def test_models_and_shards_on_a_launcher(project, serve, launcher):
    if launcher == "ray":
        assert [name for _, name in socket.if_nameindex()] == ["lo"], "Ray probes cloud addresses: see CONTRIBUTING.md"
        project.env["HOME"] = str(project.write("ray_bootstrap_config.yaml", "{}").parent)
    endpoint = serve(by_model)
    common = ["run", project.spec(sums(10)), f"model.base_url={endpoint.url}"]
    done = project(*common, "-m", "model=org/a:7b,通义", "shard=1/2,2/2", f"hydra/launcher={launcher}", "--json")
    assert [json.loads(line)["shard"] for line in done.stdout.splitlines()] == ["1/2", "2/2"] * 2
    assert project.json(*common, "model=通义")["metrics"]["accuracy"] == 0.9
    assert len(endpoint.requests) == 20

"""run -m."""

import asyncio
import json
import signal
import socket

import pytest
from endpoint import error
from project import add, number_in, sums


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
        ("hydra/launcher=nothing", "Hydra could not launch"),
        ("seed=range(100000)", "over the limit"),
    ],
)
def test_every_job_is_checked_before_the_first_starts(project, serve, override, message):
    endpoint = serve(add)
    arguments = ["model=m", f"model.base_url={endpoint.url}", override.format(endpoint.url)]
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


@pytest.mark.parametrize("launcher", ["joblib", "submitit_local", pytest.param("ray", marks=pytest.mark.ray)])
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

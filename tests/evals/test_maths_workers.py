"""The processes that compare mathematics are shared by all jobs, and their death is no grade."""

import json
import subprocess
import sys

from project import model

SPEC = "template: match\ngrading: {mode: math}\n"
ROWS = [{"input": f"q{n}", "ideal": "1/2"} for n in range(8)]
# Python runs this as it starts. Each worker notes its id, and the first few kill themselves as the system would.
WATCHER = """
import os, sys
if "evalspec.grading.maths_workers" in sys.orig_argv:
    with open("workers.txt", "a") as log:
        print(os.getpid(), file=log)
    if open("workers.txt").read().split().index(str(os.getpid())) < {killed}:
        sys.stdin.buffer.readline()
        os.kill(os.getpid(), 9)
"""


def watch(project, killed=0):
    """Returns a function that counts the workers that were started."""
    folder = project.write("watcher/sitecustomize.py", WATCHER.format(killed=killed)).parent
    project.env["PYTHONPATH"] = ":".join(filter(None, [str(folder), project.env.get("PYTHONPATH")]))
    return lambda: len((project.path / "workers.txt").read_text().split())


def test_the_jobs_of_a_sweep_share_workers(project, serve):
    started, server = watch(project), serve(lambda request: r"\boxed{0.5}")
    project("run", "-m", project.spec(ROWS, SPEC), *model(server, "a,b,c,d"))
    assert len(server.requests) == 4 * len(ROWS)
    assert started() == 1


def test_calls_from_python_share_workers_across_threads_and_event_loops(project, serve):
    started, server = watch(project), serve(lambda request: r"\boxed{0.5}")
    script = f"""
from concurrent.futures import ThreadPoolExecutor
import evalspec

def accuracy(name):
    return evalspec.run({project.spec(ROWS, SPEC)!r}, [f"model={{name}}", "model.base_url={server.url}"]).summary

print([summary["metrics"]["accuracy"] for summary in (accuracy("a"), *ThreadPoolExecutor().map(accuracy, "bc"))])
"""
    ran = subprocess.run([sys.executable, "-c", script], cwd=project.path, env=project.env, capture_output=True)
    assert json.loads(ran.stdout or "null") == [1, 1, 1], ran.stderr
    assert started() == 1


def test_a_comparison_that_the_system_killed_is_tried_again(project, serve):
    started, server = watch(project, killed=2), serve(lambda request: r"\boxed{0.5}")
    summary = project.json("run", project.spec(ROWS[:1], SPEC), *model(server))
    assert (summary["metrics"]["accuracy"], started()) == (1, 3)


def test_integers_need_no_worker(project, serve):
    watch(project)
    spec = project.spec([{"input": "a", "ideal": "025"}, {"input": "b", "ideal": "26"}], SPEC)
    assert project.json("run", spec, *model(serve(lambda request: r"So \boxed{25}.")))["metrics"]["accuracy"] == 0.5
    assert not (project.path / "workers.txt").exists()

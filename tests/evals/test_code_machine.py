"""What the machine does to a right program never makes it wrong."""

import json
import os
import signal
import time
import uuid
from pathlib import Path

import pytest
from programs import processes_named, sleeper
from project import model, needs_sandbox

from evalspec.compiler import compile_spec
from evalspec.sandbox.pool import processors

pytestmark = needs_sandbox

RIGHT = "def double(n):\n    return 2 * n\n"
ROW = {"input": "q", "tests": "assert double(2) == 4"}


def parent_of(pid):
    return int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])


def start_and_find_program(project, code, *settings):
    """The process of evalspec, and the id of the program that it runs, which lives as long as its sleeper does."""
    word = uuid.uuid4().hex
    code = sleeper(word).replace("subprocess.Popen", "child = subprocess.Popen") + code
    spec = project.spec([ROW | {"prediction": code + RIGHT}], "template: code\n")
    process = project.start("grade", spec, "data.jsonl", "--json", *settings)
    return process, word, wait_for_sleeper(process, word)


def wait_for_sleeper(process, word, but=None):
    while not (found := set(map(int, processes_named(word))) - {but}):
        assert process.poll() is None, process.communicate()
        time.sleep(0.02)
    return found.pop()


def accuracy(project, process):
    return json.loads(project.finish(process).stdout)["metrics"]["accuracy"]


@pytest.mark.parametrize("generations", [1, 2], ids=["program", "supervisor"])
def test_a_program_that_the_system_kills_runs_again(project, generations):
    process, word, first = start_and_find_program(project, "child.wait()\n")
    victim = first
    for _ in range(generations):
        victim = parent_of(victim)
    os.kill(victim, signal.SIGKILL)
    os.kill(wait_for_sleeper(process, word, but=first), signal.SIGKILL)
    assert accuracy(project, process) == 1


@pytest.mark.slow
def test_a_program_that_is_suspended_with_its_sandbox_has_not_waited(project):
    process, _, child = start_and_find_program(project, "while child.poll() is None: pass\n", "code.timeout=0.5")
    program = parent_of(child)
    supervisor = parent_of(program)
    os.kill(supervisor, signal.SIGSTOP)
    os.kill(program, signal.SIGSTOP)
    os.kill(child, signal.SIGKILL)
    time.sleep(6)
    os.kill(program, signal.SIGCONT)
    os.kill(supervisor, signal.SIGCONT)
    assert accuracy(project, process) == 1


@pytest.mark.slow
def test_the_jobs_of_a_sweep_share_the_processors(project, serve):
    code = (
        "import time\nstart = time.monotonic()\nwhile time.process_time() < 0.3: pass\nprint(start, time.monotonic())\n"
    )
    server = serve(lambda request: code + RIGHT)
    names = ",".join(f"m{number}" for number in range(24))
    spec = project.spec([ROW], "template: code\ncode: {timeout: 0.5}\n")
    project("run", spec, "-m", *model(server, names))
    grades = [json.loads(path.read_text()) for path in project.path.glob("runs/*/*/grades.jsonl")]
    assert [grade["correct"] for grade in grades] == [True] * 24
    spans = [tuple(map(float, grade["reason"].split())) for grade in grades]
    assert max(sum(start <= moment < end for start, end in spans) for moment, _ in spans) <= processors()


def test_code_grades_of_another_version_are_made_again(project, monkeypatch):
    monkeypatch.chdir(project.path)
    spec = project.spec([ROW | {"input": "q", "prediction": RIGHT}], "template: code\n")
    keys = set()
    for version in ("1.1.0", "2.0.0"):
        monkeypatch.setattr("evalspec.grading.grader.__version__", version)
        keys.add(compile_spec(spec, [], ["data.jsonl"]).questions[0].grade_key)
    assert len(keys) == 2

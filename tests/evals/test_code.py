"""The code template, through the real command and in the real sandbox."""

import json
import signal
import time
import uuid

import pytest
from programs import OTHER_SANDBOX, processes_named, sleeper
from project import SHARED, model, needs_sandbox, needs_shared, shared_rows, some_and_all

pytestmark = needs_sandbox

CODE = "template: code\n"
DOUBLE = "def double(n):\n    return 2 * n"


def tasks(*inputs):
    return [{"input": text, "tests": "assert double(2) == 4"} for text in inputs]


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_only_a_program_that_reaches_its_last_line_is_right(project, serve):
    replies = {
        "right": f"<think>```python\n1 / 0\n```</think>Sure:\n```python\n{DOUBLE}\n```",
        "wrong": "def double(n):\n    print('given', n)\n    return n",
        "exit": f"{DOUBLE}\nraise SystemExit",
        "loop": "while True: pass",
        "flood": "while True: print('x' * 9999)",
        "memory": f"{DOUBLE}\nx = bytearray(200_000_000)",
        "package": "import no_such_package",
        "empty": " ",
    }
    server = serve(lambda request: replies[request.last])
    spec = project.spec(tasks(*replies), CODE + "code: {timeout: 0.5}\nsandbox: {memory_mb: 100}\n")
    done = project("run", spec, *model(server), "--json")
    assert "import a package that the sandbox lacks" in done.stderr
    summary = json.loads(done.stdout)
    assert (summary["status"], summary["metrics"]["accuracy"], len(server.requests)) == ("complete", 1 / 8, 8)
    reasons = {row["input"]: row["reason"] for row in project.rows(summary)}
    assert reasons["wrong"].startswith("AssertionError\n\ngiven 2\n\nTraceback")
    assert "before its last line" in reasons["exit"] and reasons["memory"].startswith("MemoryError")
    assert len(reasons["flood"]) < 3000 and reasons["loop"].startswith("it ")


def test_a_body_keeps_its_indentation_and_the_rows_own_code_is_not_run(project):
    row = {"input": "q", "head": "def double(n):", "code": DOUBLE, "asserts": ["assert double(2) == 4"]}
    replies = ["\n    m = 2 * n\n    return m", "<think>Hm.</think>\n    m = 2 * n\n    return m", "\n    return 0"]
    replies[0] += "\ndef more():\n  if 1:\n        m = 2 * n\n    return m"
    files = [project.write(f"{n}.jsonl", [{"id": 0, "input": "q", "prediction": r}]) for n, r in enumerate(replies)]
    spec = project.spec([row], CODE + "code:\n  program: |\n    {{ row.head }}{{ code }}\n    {{ row.asserts[0] }}\n")
    summary = project.json("grade", spec, *files, 'grading.until=["\\ndef"]')
    assert (summary["per_rollout"], summary["metrics"]["pass@3"]) == ([1, 1, 0], 1)


def test_a_future_import_works_after_the_rows_own_lines(project):
    row = {
        "task_id": 1,
        "prompt": "import math\n",
        "test": "def check(f):\n    assert f(2) == 4",
        "entry_point": "double",
    }
    project.write("old.jsonl", [row | {"prediction": f"```python\nfrom __future__ import annotations\n{DOUBLE}\n```"}])
    assert project.json("grade", "humaneval", "old.jsonl", "data=old.jsonl")["metrics"]["accuracy"] == 1


@pytest.mark.slow
def test_a_grade_is_kept_until_its_tests_change(project):
    def printed(tests):
        rows = [{"input": "q", "tests": tests, "prediction": "import os\nx = os.urandom(8).hex()\nprint(x)"}]
        return project.rows(project.json("grade", project.spec(rows, CODE), "data.jsonl"))[0]["reason"]

    assert printed("assert x") == printed("assert x") != printed("assert x, 2")


def test_bad_rows_are_reported_before_any_request(project, serve):
    server = serve(lambda request: DOUBLE)
    tests = ["assert x", None, " ", [], "def test_it():\n    assert 0", "double(2) == 5", "assert ("]
    tests += ["import unittest\nif __name__ == '__main__':\n    unittest.main(argv=[''], exit=False)"]
    rows = [{"input": str(n), "tests": each} for n, each in enumerate(tests)] + [{"input": "none"}]
    lines = project("run", project.spec(rows, CODE), *model(server), code=2).stderr.splitlines()
    causes = ["has no tests"] * 3 + ["never run", "cannot fail", "not valid Python", "cannot fail", "has no tests"]
    for number, (line, cause) in enumerate(zip(lines, causes, strict=True), 2):
        assert f"data.jsonl:{number}: " in line and cause in line
    assert not server.requests


@pytest.mark.parametrize(
    ("tests", "setting", "cause"),
    [
        ("assert 1", "code.program={{ code }} {{ tests }}", "Write row.tests"),
        ("assert 1", "code.program={{ row.tests }}", "leaves out the model's code"),
        ("assert x", "sandbox.command=no-such-sandbox", "only runs in a sandbox"),
        ("for n in []:\n    assert f(n)", "seed=1", "data.jsonl:1: its tests pass with no solution"),
        ("import no_such_package\nassert x", "seed=1", "data.jsonl:1: the tests import no_such_package"),
    ],
)
def test_a_run_that_could_not_grade_asks_nothing(project, serve, tests, setting, cause):
    server = serve(lambda request: DOUBLE)
    spec = project.spec([{"input": "q", "tests": tests}], CODE)
    assert cause in project("run", spec, *model(server), setting, code=2).stderr
    assert not server.requests


def test_a_sandbox_that_fails_later_leaves_the_answer_ungraded(project, serve):
    flag = project.path / "down"
    project.write("sandbox.sh", f'[ -e down ] && exit 1\nexec {OTHER_SANDBOX} "$@"\n')
    server = serve(lambda request: flag.touch() or DOUBLE)
    command = ["run", project.spec(tasks("q"), CODE), *model(server), "sandbox.command=sh sandbox.sh"]
    assert project.json(*command, code=3)["counts"]["ungraded"] == 1
    flag.unlink()
    assert (project.json(*command)["metrics"]["accuracy"], len(server.requests)) == (1, 1)


@pytest.mark.parametrize(
    ("number", "settings"),
    [(signal.SIGKILL, []), (signal.SIGKILL, [f"sandbox.command={OTHER_SANDBOX}"]), (signal.SIGINT, [])],
    ids=["killed", "killed-with-a-command", "ctrl-c"],
)
@pytest.mark.slow
def test_requests_go_on_beside_programs_and_nothing_outlives_evalspec(project, serve, number, settings):
    word = uuid.uuid4().hex
    server = serve(lambda request: sleeper(word) + "import time\ntime.sleep(600)")
    spec = project.spec(tasks(*"abcdefgh"), CODE + "code: {timeout: 60}\nconcurrency: 1\n")
    process = project.start("run", spec, *model(server), *settings)
    server.wait_for(8)
    wait_until(lambda: processes_named(word))
    process.send_signal(number)
    project.finish(process, 130 if number == signal.SIGINT else -number)
    wait_until(lambda: not processes_named(word))
    assert not any(path.read_bytes() for path in project.path.glob("runs/*/*/grades.jsonl"))


def test_a_usual_package_that_the_sandbox_lacks_is_not_the_models_fault(project):
    rows = [tasks("q")[0] | {"prediction": f"import sys\nsys.path.clear()\nimport numpy\n{DOUBLE}"}]
    summary = project.json("grade", project.spec(rows, CODE), "data.jsonl", code=3)
    assert "the sandbox lacks numpy" in project.rows(summary)[0]["reason"]


def test_validate_says_that_code_is_run_and_starts_no_sandbox(project):
    spec = project.spec(tasks("q"), CODE)
    assert "run the model's code, and code from the data, in a bubblewrap sandbox" in project("validate", spec).stdout
    assert "through the command touch started" in project("validate", spec, "sandbox.command=touch started").stdout
    assert not (project.path / "started").exists()
    assert "sandbox has no effect" in project("validate", "trivia", "sandbox.memory_mb=100", code=2).stderr


DATA = {"humaneval": "humaneval/HumanEval.jsonl", "mbpp": "mbpp/sanitized.jsonl"}


@needs_shared
@some_and_all(25)
@pytest.mark.parametrize(("name", "column"), [("humaneval", "canonical_solution"), ("mbpp", "code")])
def test_all_reference_solutions_pass(project, name, column, step):
    rows = shared_rows(DATA[name])[::step]
    summary = project.json("grade", name, project.write("rows.jsonl", rows), f"data.fields.prediction={column}")
    assert (summary["counts"]["graded"], summary["metrics"]["accuracy"]) == (len(rows), 1)


@needs_shared
@some_and_all(25)
@pytest.mark.parametrize(
    ("name", "author", "passed"),
    [("humaneval", "starcoder2", 119), ("humaneval", "gpt4", 140), ("mbpp", "starcoder2", 295)],
)
def test_recorded_completions_get_their_known_results(project, name, author, passed, step):
    rows = shared_rows(f"{name}/{author}.jsonl")[::step]
    settings = [f"data={SHARED / DATA[name]}", "data.fields.prediction=completion"]
    code = 0 if len(rows) == len(shared_rows(DATA[name])) else 3
    graded = project.rows(project.json("grade", name, project.write("rows.jsonl", rows), *settings, code=code))
    assert {row["id"]: row["correct"] for row in graded} == {str(row["task_id"]): row["passed"] for row in rows}
    assert step > 1 or sum(row["correct"] for row in graded) == passed

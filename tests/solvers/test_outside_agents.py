"""python: models, through the real command."""

import json
import os

import pytest
from agents import by_id, rows_for
from scripts import KEY, stored

AGENTS = """
import asyncio, sys, time
from openai.types.chat import ChatCompletionMessage

print("imported")
CALL = {"id": "1", "type": "function", "function": {"name": "look", "arguments": "{}"}}

def say(text):
    return {"role": "assistant", "content": text}

def plain(messages):
    print("working")
    name = messages[-1]["content"]
    with open("calls.txt", "a") as log:
        log.write(name + "\\n")
    native = [say(None) | {"tool_calls": [CALL]}, {"role": "tool", "tool_call_id": "1", "content": "x"}, say("yes")]
    tags = [say('<tool_call>{"name": "find"}</tool_call>'), {"role": "user", "content": "x"}]
    if name == "raises":
        raise KeyError("lost")
    if name == "exits":
        sys.exit(4)
    if name == "cancels":
        raise asyncio.CancelledError
    if name == "appends":
        messages += native
        return messages
    return {
        "text": "yes",
        "tags": [*tags, say("So <answer>yes</answer>")],
        "own system": [{"role": "system", "content": "Mine."}, *messages, say("yes")],
        "sdk": [ChatCompletionMessage(role="assistant", content="yes")],
        "usage": {"messages": native, "usage": {"prompt_tokens": 70, "completion_tokens": 7}},
        "nothing": None,
        "no reply": messages,
        "number": [say(42)],
    }[name]

lock = asyncio.Lock()

async def awaited(messages):
    async with lock:  # it binds to the loop in which it is first waited for
        await asyncio.sleep(0.01)
    return plain(messages)

class Thing:
    async def __call__(self, messages):
        return plain(messages)

thing = Thing()
"""
GOOD = ["text", "appends", "tags", "own system", "sdk", "usage"]
BAD = {
    "raises": "KeyError: 'lost' at mine.py:",
    "exits": "SystemExit: 4",
    "cancels": "CancelledError",
    "nothing": "its NoneType is neither text nor chat messages",
    "no reply": "no assistant message",
    "number": "its list is neither text nor chat messages",
}


@pytest.mark.parametrize("name", ["plain", "awaited", "thing"])
@pytest.mark.slow
def test_any_callable_gives_text_a_transcript_or_its_rollouts_error(project, name):
    project.write("mine.py", AGENTS)
    spec = project.spec(rows_for([*GOOD, *BAD]), "template: match\nneeds_tools: true\n")
    done = project("run", spec, f"model=python:mine:{name}", "--json", code=3)
    summary = json.loads(done.stdout)
    assert "imported" in done.stderr
    assert "working" in done.stderr
    rows = by_id(project, summary)
    assert [key for key, row in rows.items() if row["correct"]] == GOOD
    assert [key for key, cause in BAD.items() if cause not in rows[key]["error"]] == []
    assert sorted((project.path / "calls.txt").read_text().splitlines()) == sorted([*GOOD, *BAD])
    assert summary["behavior"]["tool_calls_by_name"] == {"find": 1 / 6, "look": 2 / 6}
    assert (summary["behavior"]["turns"], summary["closed_book"], rows["usage"]["output_tokens"]) == (1.5, False, 7)
    assert [len(rows[key]["transcript"]) for key in ("appends", "own system")] == [3, 1]


@pytest.mark.parametrize(
    ("kind", "hang", "blocks"),
    [
        ("def", "time.sleep(9999)", False),
        ("def", "concurrent.futures.ThreadPoolExecutor().submit(time.sleep, 9999).result()", False),
        ("async def", "await asyncio.sleep(9999)", False),
        ("async def", "await asyncio.to_thread(time.sleep, 9999)", False),
        ("async def", "time.sleep(9999)", True),
    ],
    ids=["sync", "own-pool", "async", "async-in-a-thread", "async-that-blocks"],
)
@pytest.mark.slow
def test_a_hung_call_times_out_and_holds_up_nothing_else(project, kind, hang, blocks):
    body = f"    if not calls:\n        calls.append(1)\n        {hang}\n    return 'yes'\n"
    project.write("mine.py", f"import asyncio, concurrent.futures, time\ncalls = []\n{kind} agent(messages):\n{body}")
    options = ["model=python:mine:agent", "timeout=1", "concurrency=1", "--json"]
    done = project("run", project.spec(rows_for("abc")), *options, code=3)
    summary = json.loads(done.stdout)
    assert (summary["counts"]["graded"], summary["causes"]) == (2, {"no reply within the timeout of 1 s": 1})
    assert ("blocks its event loop" in done.stderr) == blocks


def test_a_function_gets_files_and_can_judge_and_its_answers_are_reused(project):
    code = """
class Reader:
    def __call__(self, messages, files):
        return files[0].read_text()
reader = Reader()

def judge(messages):
    return "Verdict: " + ("Correct" if "meow" in messages[0]["content"] else "Incorrect")
"""
    project.write("mine.py", code)
    project.write("a.mp3", "meow")
    project.write("b.zip", "woof")
    rows = [{"input": "Who?", "ideal": "a cat", "file": name} for name in ("a.mp3", "b.zip")]
    spec = project.spec(rows, "template: judge\nmodel: python:mine:reader\njudge: python:mine:judge\nrollouts: 2\n")
    summary = project.json("run", spec, "data.fields.files=file")
    assert (summary["per_rollout"], summary["unattached"]) == ([0.5, 0.5], [])
    project.write("mine.py", code + "# changed\n")
    assert "Reusing 4 of 4" in project("run", spec, "data.fields.files=file", "--reuse").stderr


def test_a_function_may_change_the_working_folder_and_its_keys_are_not_kept(project):
    body = "    os.chdir(os.path.dirname(__file__) + '/elsewhere')\n    return 'yes, ' + os.environ['MY_KEY']\n"
    project.write("mine.py", f"import os\ndef agent(messages):\n{body}")
    project.write("elsewhere/note", "")
    project.env["MY_KEY"] = KEY
    summary = project.json("run", project.spec(rows_for("ab")), "model=python:mine:agent")
    assert [(row["prediction"], row["correct"]) for row in project.rows(summary)] == [("yes, ***", True)] * 2


@pytest.mark.skipif(os.name != "posix", reason="signals a process group")
def test_the_silence_of_a_process_that_ctrl_c_ended_is_no_answer(project):
    body = "    return subprocess.run(['sh', '-c', 'kill -INT 0'], capture_output=True, text=True).stdout\n"
    project.write("mine.py", f"import subprocess\ndef agent(messages):\n{body}")
    project("run", project.spec(rows_for("a")), "model=python:mine:agent", code=130, start_new_session=True)
    assert stored(project) == []


COUNTS_ITS_CALLS = """
import contextvars

calls = contextvars.ContextVar("calls", default=0)

def agent(messages):
    calls.set(calls.get() + 1)
    return str(calls.get())
"""
ENDS_A_PROCESS = """
import multiprocessing, signal

def agent(messages):
    fork = multiprocessing.get_context("fork")
    started = fork.Event()
    child = fork.Process(target=lambda: (started.set(), signal.pause()))
    child.start()
    started.wait()
    child.terminate()
    child.join()
    return str(int(child.exitcode == -signal.SIGTERM))
"""


@pytest.mark.skipif(os.name != "posix", reason="forks")
@pytest.mark.parametrize("code", [COUNTS_ITS_CALLS, ENDS_A_PROCESS], ids=["context", "signals"])
def test_a_call_inherits_nothing_from_the_last_one_or_from_the_run(project, code):
    project.write("mine.py", code)
    spec = project.spec([{"input": f"Question {number}", "ideal": "1"} for number in range(6)])
    assert project.json("run", spec, "model=python:mine:agent", "concurrency=1")["metrics"]["accuracy"] == 1


def test_a_name_that_is_no_function_is_refused(project):
    project.write("mine.py", "value = 3\n")
    spec = project.spec(rows_for("a"), "template: judge\nmodel: python:mine:value\njudge: python:mine:absent\n")
    problems = project("run", spec, code=2).stderr
    assert "must be a function" in problems
    assert "cannot import mine:absent" in problems

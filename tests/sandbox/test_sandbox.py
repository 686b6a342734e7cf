"""The ordinary slips of generated code, in the real sandbox."""

import asyncio
import socket
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, aclosing

import pytest
from programs import OTHER_SANDBOX, processes_named, sleeper
from project import needs_sandbox

from evalspec.sandbox import Ending, Sandbox
from evalspec.sandbox.pool import processors
from evalspec.sandbox.slots import Slots
from evalspec.support import limits
from evalspec.support.errors import EvalspecError, RolloutError

pytestmark = needs_sandbox


def run_all(*programs, seconds=10, command=None, memory_mb=300, output_bytes=1000, **options):
    async def run_one(sandbox, program):
        async with sandbox.turn(program, seconds, output_bytes) as turn:
            return await turn.run(**options)

    async def in_turn():
        async with aclosing(Sandbox(command, memory_mb)) as sandbox:
            return [await run_one(sandbox, program) for program in programs]

    return asyncio.run(in_turn())


def run(program, **options):
    return run_all(program, **options)[0]


UNITTEST = "import unittest\nclass T(unittest.TestCase):\n  def test(self): assert {}\nunittest.main()\n# end\n"
ENDINGS = [
    ("x = 1", Ending.FINISHED, ""),
    ("help(len)", Ending.FINISHED, ""),
    ("import os\nfor _ in range(3000):\n  os.mkdir('d')\n  os.chdir('d')\nassert False", Ending.RAISED, "Assertion"),
    ("assert __name__ == '__main__'", Ending.FINISHED, ""),
    ("assert 1 == 2, 'no'", Ending.RAISED, "AssertionError: no"),
    ("def f(:", Ending.RAISED, "SyntaxError"),
    ("x = '\0'", Ending.RAISED, "null bytes"),
    ("raise ValueError('\\ud800' + '🙂' * 9000)", Ending.RAISED, "ValueError"),
    ("input()", Ending.RAISED, "EOFError"),
    ("def f(): f()\nf()", Ending.RAISED, "RecursionError"),
    ("exit()\nassert False", Ending.EXITED, "before its last line"),
    ("import os\nos._exit(0)\nassert False", Ending.EXITED, "before its last line"),
    ("import sys\ndef f(): sys.exit(0)\nassert f()", Ending.EXITED, "before its last line"),
    ("import os\nif os.fork():\n  os.wait()\n  os._exit(0)\nx = 1", Ending.EXITED, "before its last line"),
    ("import ctypes\nctypes.string_at(0)", Ending.EXITED, "Segmentation fault"),
    ("exit(\n    0\n)", Ending.FINISHED, ""),
    (UNITTEST.format(True), Ending.FINISHED, ""),
    (UNITTEST.format(False), Ending.EXITED, "its last line exited"),
    ("import sys, os\nsys.stdout.close()\nos.closerange(0, 99)", Ending.FINISHED, ""),
    ("import threading, time\nthreading.Thread(target=time.sleep, args=[600]).start()", Ending.FINISHED, ""),
    ("import multiprocessing as m\nwith m.Pool(2) as p: assert p.map(abs, [-1]) == [1]", Ending.FINISHED, ""),
    ("x = bytearray(10**9)", Ending.RAISED, "MemoryError"),
    ("open('big', 'wb').truncate(10**9)", Ending.RAISED, "File too large"),
    ("for n in range(99): open(str(n), 'wb').write(bytes(10**7))", Ending.OVER_LIMIT, "300 MB"),
]


def test_each_way_to_end_is_told_apart():
    outcomes = run_all(*(program for program, _, _ in ENDINGS))
    for (program, ending, reason), outcome in zip(ENDINGS, outcomes, strict=True):
        assert outcome.ending == ending and reason in outcome.reason, (program, outcome)


def test_an_endless_loop_and_a_long_sleep_time_out():
    assert run("while True: pass", seconds=0.1).ending == Ending.TIMED_OUT
    assert run("import time\ntime.sleep(600)", seconds=0.1).reason == "it slept or waited for over 1 s"


def test_a_program_that_suspends_itself_times_out():
    assert run("import signal\nsignal.raise_signal(signal.SIGSTOP)", seconds=0.1).ending == Ending.TIMED_OUT


def test_waiting_is_not_cpu_time():
    assert run("import time\ntime.sleep(1.2)", seconds=1).ending == Ending.FINISHED


def test_too_many_processes_are_stopped():
    program = "import os, time\nfor _ in range(100):\n  if not os.fork(): break\ntime.sleep(600)"
    assert run(program, memory_mb=4000).reason == "it started over 64 processes"


THREADS = """
import threading
done = threading.Event()
for _ in range({}):
    threading.Thread(target=done.wait).start()
"""
POOL = """
import multiprocessing, time
table = b"x" * {}
def work(n):
    own = b"y" * {}
    time.sleep({})
    return table[n]
with multiprocessing.Pool(8) as pool:
    assert pool.map(work, range(8), 1) == [120] * 8
"""


def test_shared_memory_and_idle_threads_pass_under_the_default_limits():
    outcomes = run_all(POOL.format(250_000_000, 0, 0.5), THREADS.format(300) + "bytearray(10**8)", memory_mb=2000)
    assert [outcome.reason for outcome in outcomes] == ["", ""]


def test_memory_that_is_not_shared_adds_up():
    assert run(POOL.format(99, 60_000_000, 60)).reason == "it needed over 300 MB for memory and files"


def test_threads_give_no_more_memory():
    assert run(THREADS.format(1) + "x = b'x' * 120_000_000", memory_mb=100).ending == Ending.OVER_LIMIT


def test_too_many_threads_are_stopped(monkeypatch):
    monkeypatch.setattr(limits, "PROGRAM_THREADS", 50)
    assert run(THREADS.format(60) + "done.wait()").reason == "it started over 50 threads"


def test_a_program_that_kills_itself_has_failed():
    assert run("import os\nos.kill(os.getpid(), 9)").reason == "a signal ended it (Killed)"


def test_a_program_that_is_killed_every_time_gets_no_verdict():
    with pytest.raises(RolloutError, match="the system killed the program"):
        run("import signal\ngetattr(signal, 'raise_signal')(9)")


def test_sandboxes_in_several_event_loops_share_the_processors():
    program = "import time\nstart = time.monotonic()\ntime.sleep(0.2)\nprint(start, time.monotonic())"
    with ThreadPoolExecutor(processors() + 2) as threads:
        outcomes = list(threads.map(run, [program] * (processors() + 2)))
    spans = [tuple(map(float, outcome.output.split())) for outcome in outcomes]
    assert max(sum(start <= moment < end for start, end in spans) for moment, _ in spans) <= processors()


def test_a_cancelled_wait_keeps_no_slot():
    async def in_turn():
        slots = Slots(1)

        async def take():
            async with slots.taken():
                return True

        async with slots.taken():
            cancelled, last = asyncio.create_task(take()), asyncio.create_task(take())
            await asyncio.sleep(0)
            cancelled.cancel()
        return await asyncio.wait_for(last, 60)

    assert asyncio.run(in_turn())


def test_output_is_cut_and_the_error_is_kept():
    outcome = run("import sys\nprint('a', file=sys.stderr)\nprint('b' * 10**7)\n1 / 0", output_bytes=5)
    assert (outcome.output, outcome.is_cut) == ("a\nbbb", True)
    assert 'File "program.py", line 4' in outcome.traceback and "1 / 0" in outcome.traceback


def test_no_process_is_left_behind():
    word = uuid.uuid4().hex
    count = "import os\nprint(sum(name.isdigit() for name in os.listdir('/proc')))"
    left, counted = run_all(sleeper(word), count)
    assert left.ending == Ending.FINISHED
    assert counted.output == "2\n"  # the supervisor and the program
    assert not processes_named(word)


def test_cancelling_ends_the_program():
    word = uuid.uuid4().hex

    async def cancel():
        task = asyncio.create_task(Sandbox().run(sleeper(word) + "import time\ntime.sleep(600)", seconds=60))
        while not processes_named(word) and not task.done():
            await asyncio.sleep(0.05)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    asyncio.run(cancel())
    assert not processes_named(word)


def test_programs_share_no_files_or_state():
    write = "import math\nmath.pi = 3\nfor name in 'here', '/tmp/there', '/dev/shm/too': open(name, 'w').close()"
    look = "import math, os\nprint(math.pi > 3, os.listdir(), os.path.exists('/tmp/there'), os.listdir('/dev/shm'))"
    wrote, looked = run_all(write, look)
    assert (wrote.ending, looked.output) == (Ending.FINISHED, "True [] False []\n")


def test_the_users_files_are_out_of_reach(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    notes = tmp_path / "notes.txt"
    notes.write_text("mine")
    read, wrote, project, library = run_all(
        f"open({str(notes)!r})",
        "open('notes.txt', 'w').write('theirs')",
        f"open({__file__!r})",
        "import os\nassert not os.access(os.__file__, os.W_OK)",
    )
    assert read.reason.startswith("FileNotFoundError") and project.reason.startswith("FileNotFoundError")
    assert wrote.ending == library.ending == Ending.FINISHED
    assert notes.read_text() == "mine"


def test_the_environment_is_empty(monkeypatch):
    monkeypatch.setenv("SOME_SETTING", "not-for-programs")
    outcome = run("import os\nprint(dict(os.environ), open('/proc/self/environ').read())")
    assert outcome.output.startswith("{}") and "not-for-programs" not in outcome.output


def test_a_program_has_a_home_folder_of_its_own():
    look = "import getpass, pathlib\nhome = pathlib.Path.home()\nprint(getpass.getuser(), (home / '.config').exists())"
    first, second = run_all(f"{look}\n(home / '.config').mkdir()", look)
    assert (first.ending, first.output, second.output) == (Ending.FINISHED, "sandbox False\n", "sandbox False\n")


def test_a_loopback_server_is_out_of_reach():
    with socket.create_server(("127.0.0.1", 0)) as server:
        outcome = run(f"import socket\nsocket.create_connection({server.getsockname()})")
    assert outcome.reason.startswith("ConnectionRefusedError")


def test_given_files_and_installed_packages_can_be_used():
    outcome = run("import msgspec\nprint(msgspec.json.decode(open('a.json').read()))", files={"in/a.json": b"[1]"})
    assert outcome.output == "[1]\n"


def test_sets_have_the_same_order_in_every_sandbox():
    assert run("print(set('abcdefghij'))").output == run("print(set('abcdefghij'))").output


def test_another_command_can_be_the_sandbox(monkeypatch):
    monkeypatch.setenv("SOME_SETTING", "1")
    named, looped = run_all(
        "import os\nprint(os.uname().nodename, dict(os.environ))",
        "while True: pass",
        command=OTHER_SANDBOX,
        seconds=0.5,
    )
    assert (named.output, looped.ending) == ("other {}\n", Ending.TIMED_OUT)


@pytest.mark.parametrize(
    ("command", "cause"),
    [("no-such-sandbox", "No such file"), ("true", "exit code 0"), ("sh -c 'echo no engine >&2; exit 1'", "no engine")],
)
def test_a_broken_sandbox_is_never_a_programs_failure(command, cause):
    with pytest.raises(RolloutError, match=cause):
        run("x = 1", command=command)
    with pytest.raises(EvalspecError, match=r"Correct sandbox\.command"):
        asyncio.run(Sandbox(command).open(AsyncExitStack()))


def test_without_bubblewrap_the_message_says_how_to_get_it(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(EvalspecError, match="apt install bubblewrap"):
        asyncio.run(Sandbox().open(AsyncExitStack()))

"""The process inside the sandbox: reads a request from stdin, runs its program in a fork, and prints how it ended.

Forking is several times faster than starting a sandbox and a Python for each program. But a fork can read all that
this process holds. So a request's tests or input follow it as raw bytes, and go into a file without being looked at.

After a fork, each page of memory that either side touches is copied, which is most of what a short program costs. So
what is done for every request keeps to the functions of `os`.
"""

# ruff: noqa: PTH102, PTH106, PTH108, PTH116, PTH123
from __future__ import annotations

import base64
import ctypes
import gc
import json
import math
import mmap
import os
import re
import resource
import select
import shutil
import signal
import site
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from evalspec.sandbox.inside.apart import CodeSide, Tests, TestsSide
from evalspec.sandbox.inside.cases import prepared
from evalspec.sandbox.inside.endings import FINISHED, LOST, End, Report, new_module, run

WATCH_SECONDS = 0.05
LENGTH_DIGITS = 12  # that come before a request
PR_SET_DUMPABLE, PR_SET_CHILD_SUBREAPER = 4, 36
# A fork's own descriptors start here, above those that programs close out of habit.
KEPT = 200
STACK_BYTES = 8 << 20  # of a thread, by default
# Running, or waiting for a processor or the disk: any delay is the machine's. A process that is suspended waits.
READY = (b"R", b"D")
# No fault of a program raises these. A process has to send them.
SENT_SIGNALS = (signal.SIGKILL, signal.SIGTERM, signal.SIGHUP, signal.SIGINT, signal.SIGQUIT)
# As the first process of a namespace, this one can end all the others at once and none of them can end it.
OWNS_NAMESPACE = os.getpid() == 1
FOLDER = f"{tempfile.gettempdir()}/{os.urandom(4).hex()}"
SCRIPT, WORK = f"{FOLDER}/program.py", f"{FOLDER}/work"
prctl = ctypes.CDLL(None).prctl


class Request(NamedTuple):
    program: str
    files: dict[str, str]
    cpu_seconds: float
    clock_seconds: float
    memory_bytes: int
    processes: int
    threads: int
    file_bytes: int
    output_bytes: int
    given_bytes: int  # that follow it: the tests, or a case's input
    has_tests: bool = False
    result_bytes: int = 0  # the most of a case's result to send back. With none, it is no case
    prelude: str = ""
    function: str = ""


class Process(NamedTuple):
    pid: int
    state: bytes
    threads: int
    cpu_seconds: float  # with those of its children that have ended
    resident_bytes: int


def main(layout: dict[str, list[str]]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    # Then no program can open the memory or the pipes of this process, or of the tests, through /proc or ptrace.
    prctl(PR_SET_DUMPABLE, 0, 0, 0, 0)
    if not OWNS_NAMESPACE:
        prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)  # so that orphans stay its descendants
    os.environ.clear()
    # Numerical libraries would start a thread for each processor, so the limits would depend on the machine.
    os.putenv("OMP_NUM_THREADS", "1")
    sys.path += layout.get("packages", [])
    site.setquit()
    site.sethelper()
    scratch = layout.get("scratch", [])
    untouched = state_of(scratch)
    gc.freeze()
    while True:
        answer(scratch, untouched)


def answer(scratch: list[str], untouched: list[tuple[int, int]]) -> None:
    """One request. The reply is a line, and then the bytes of a case's result."""
    request = Request(**json.loads(read(int(read(LENGTH_DIGITS)))))
    with os.fdopen(os.memfd_create("given"), "r+b") as given, os.fdopen(os.memfd_create("result"), "r+b") as result:
        if request.given_bytes:
            given.truncate(request.given_bytes)
            with mmap.mmap(given.fileno(), request.given_bytes) as pages:
                read_into(pages)
        reply = supervise(request, scratch, given.fileno(), result.fileno())
        data = os.pread(result.fileno(), min(request.result_bytes, os.fstat(result.fileno()).st_size), 0)
    # The next program gets a new sandbox unless this one is known to have left nothing behind.
    reply |= {"is_reusable": bool(scratch) and state_of(scratch) == untouched, "result_bytes": len(data)}
    with open(1, "wb", closefd=False) as stream:
        stream.writelines([json.dumps(reply).encode(), b"\n", data])


def read(size: int) -> bytearray:
    read_into(data := bytearray(size))
    return data


def read_into(room: bytearray | mmap.mmap) -> None:
    """With no buffer, which would keep a copy."""
    done = 0
    while done < len(room):
        if not (count := os.readv(0, [memoryview(room)[done:]])):
            os._exit(0)  # evalspec has closed the input, or has been killed
        done += count


def state_of(folders: list[str]) -> list[tuple[int, int]]:
    """Each one's free inodes and rights, which show whether a program has left something behind."""
    return [(os.statvfs(folder).f_ffree, os.stat(folder).st_mode) for folder in folders]


def supervise(request: Request, scratch: list[str], given: int, result: int) -> dict[str, Any]:
    os.mkdir(FOLDER, 0o700)
    os.mkdir(WORK)
    write(SCRIPT, request.program.encode(errors="replace"))
    for name, data in request.files.items():
        write(f"{WORK}/{name}", base64.b64decode(data))

    reader, writer = os.pipe()
    clock, kills = Clock(), kills_for_memory()
    forks = Forks(request, writer)
    if request.result_bytes:
        report = forks.start_case(given, result)
    else:
        report = forks.start_apart(given) if request.has_tests else forks.start()
    os.close(writer)
    output = Output(reader, request.output_bytes)
    try:
        end, deciding = watch(forks.pids[-1], request, output, scratch, clock), forks.pids[-1]
        reported = report.read()
        if end is None and reported == LOST:
            end, deciding, reported = watch(forks.pids[0], request, output, scratch, clock), forks.pids[0], None
    finally:
        statuses, peak_bytes = end_processes(forks.pids)
        remove_folder()
    output.finish()

    if end is None and peak_bytes > request.memory_bytes:
        end = over_memory(request)
    end, status = end or reported, statuses[deciding]
    is_sent = end is None and os.WIFSIGNALED(status) and os.WTERMSIG(status) in SENT_SIGNALS
    if end is None:
        is_script = request.result_bytes and not request.function
        end = FINISHED if is_script and os.WIFEXITED(status) else early_exit(status)
    printed = output.kept.decode(errors="replace")
    ending, reason, traceback = (text.replace(f"{FOLDER}/", "") for text in end)
    lacked_memory = end != FINISHED and kills_for_memory() > kills
    return {
        "outcome": [ending, reason, traceback, printed, output.is_cut],
        "was_killed": is_sent or lacked_memory,
        "were_tests_killed": is_sent and deciding != forks.pids[0] and not lacked_memory,
        "was_starved": clock.is_starved(),
    }


def write(path: str, data: bytes) -> None:
    with open(path, "wb") as file:
        file.write(data)


def remove_folder() -> None:
    try:
        os.rmdir(WORK)
        os.unlink(SCRIPT)
        os.rmdir(FOLDER)
    except OSError:  # the program has written or moved something
        with suppress(RecursionError):  # folders nested without end stay, and so the sandbox is replaced
            shutil.rmtree(FOLDER, ignore_errors=True)


class Forks:
    """The processes of one request. The last of `pids` writes the report."""

    def __init__(self, request: Request, output: int) -> None:
        self.request, self.output = request, output
        self.pids: list[int] = []

    def start(self) -> Report:
        report = Report()
        if not self.fork():
            report.of(self.run_whole)
        return report

    def run_whole(self) -> End:
        self.confine_code()
        return run(Path(SCRIPT).read_text(encoding="utf-8"), SCRIPT, new_module(SCRIPT))

    def start_case(self, given: int, result: int) -> Report:
        request, report = self.request, Report()
        solution = prepared(request.prelude, request.program, SCRIPT)

        def run_case() -> End:
            self.confine_code([result], given)
            return solution.call(request.function, KEPT) if request.function else solution.run(KEPT)

        if not self.fork():
            report.of(run_case)
        return report

    def start_apart(self, given: int) -> Report:
        requests, replies = os.pipe(), os.pipe()
        if not self.fork():
            try:
                self.confine_code([requests[0], replies[1]])
                CodeSide(KEPT, KEPT + 1, self.request.program, SCRIPT).serve()
            finally:
                os._exit(1)
        report = Report()  # only now, so that the code's process does not have it
        if not self.fork():
            report.of(lambda: self.run_tests(given, [replies[0], requests[1]], report))
        for descriptor in (*requests, *replies):
            os.close(descriptor)
        return report

    def run_tests(self, given: int, pipes: list[int], report: Report) -> End:
        tests = Tests(*json.loads(os.pread(given, self.request.given_bytes, 0)))
        self.confine(tests.source, pipes)
        return TestsSide(KEPT, KEPT + 1, tests, report).run()

    def fork(self) -> int:
        self.pids.append(os.fork())
        return self.pids[-1]

    def confine_code(self, kept: Sequence[int] = (), stdin: int | None = None) -> None:
        self.confine(self.request.prelude + self.request.program, kept, stdin)
        prctl(PR_SET_DUMPABLE, 1, 0, 0, 0)
        sys.path.append(WORK)  # not for the tests, since the code can write there

    def confine(self, source: str, kept: Sequence[int], stdin: int | None = None) -> None:
        """The descriptors that are `kept` get the numbers from KEPT on."""
        os.setsid()
        os.chdir(WORK)
        os.dup2(os.open(os.devnull, os.O_RDONLY) if stdin is None else stdin, 0)
        os.dup2(self.output, 1)
        os.dup2(self.output, 2)
        for number, descriptor in enumerate(kept, KEPT):
            os.dup2(descriptor, number, inheritable=False)
        os.closerange(3, KEPT)
        set_limits(self.request, source)


def kills_for_memory() -> int:
    """How many processes the system has ended for want of memory. It does not say which."""
    try:
        with open("/proc/vmstat", "rb", buffering=0) as counts:
            return int(counts.read().partition(b"\noom_kill ")[2].partition(b"\n")[0] or 0)
    except OSError:
        return 0


class Clock:
    """Tells the time that a program waits of its own accord from the time that it is ready to run."""

    def __init__(self) -> None:
        self.read_at = time.monotonic()
        self.idle = self.ready = self.cpu_seconds = 0.0

    def advance(self, processes: list[Process]) -> None:
        now = time.monotonic()
        passed, self.read_at = now - self.read_at, now
        self.cpu_seconds = sum(process.cpu_seconds for process in processes)
        # If this process was held up too, nothing says what the program did meanwhile.
        idle = 0 if any(map(is_ready, processes)) else min(passed, 4 * WATCH_SECONDS)
        self.idle += idle
        self.ready += passed - idle

    def is_starved(self) -> bool:
        """Whether it spent most of its time waiting for a processor."""
        return self.ready - self.cpu_seconds > max(self.cpu_seconds + self.idle, 4 * WATCH_SECONDS)


class Output:
    """Keeps the start of what a program prints. The rest is read too, or the program would block."""

    def __init__(self, pipe: int, limit: int) -> None:
        self.pipe, self.limit = pipe, limit
        self.kept = b""
        self.is_cut = False
        self.is_open = True

    def read(self) -> None:
        data = os.read(self.pipe, 1 << 16)
        room = self.limit - len(self.kept)
        self.kept += data[:room]
        self.is_cut = self.is_cut or len(data) > room
        self.is_open = bool(data)

    def finish(self) -> None:
        while self.is_open and not self.is_cut and select.select([self.pipe], [], [], 0)[0]:
            self.read()
        os.close(self.pipe)


def watch(child: int, request: Request, output: Output, scratch: list[str], clock: Clock) -> End | None:
    """Wait until the program ends (None) or passes a limit."""
    try:
        ending = [os.pidfd_open(child)]  # which is ready once the process has ended
    except (OSError, AttributeError):  # not every kernel has such
        ending = []
    try:
        while not os.waitid(os.P_PID, child, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            # The pipe closes just before the process ends, so from then on the wait is short.
            seconds = WATCH_SECONDS if output.is_open or ending else 0.001
            ready = select.select([0, *ending, *([output.pipe] if output.is_open else [])], [], [], seconds)[0]
            if 0 in ready:
                sys.exit()  # evalspec has closed the input, or has been killed
            if output.pipe in ready:
                output.read()
            if time.monotonic() - clock.read_at >= WATCH_SECONDS:
                processes = descendants()
                clock.advance(processes)
                if end := passed_limit(request, processes, scratch, clock):
                    return end
        return None
    finally:
        for descriptor in ending:
            os.close(descriptor)


def passed_limit(request: Request, processes: list[Process], scratch: list[str], clock: Clock) -> End | None:
    """The kernel's own limits count each process alone, and do not stop root from forking."""
    if sum(process.state != b"Z" for process in processes) > request.processes:
        return End("over a limit", f"it started over {request.processes} processes")
    if sum(process.threads for process in processes) > request.threads:
        return End("over a limit", f"it started over {request.threads} threads")
    files = sum((disk.f_blocks - disk.f_bfree) * disk.f_frsize for disk in map(os.statvfs, scratch))
    room = request.memory_bytes - files
    # Shares are slow to read, and shift while they are read if a process ends. So they are read twice, and only here.
    may_be_over = sum(process.resident_bytes for process in processes) > room
    if may_be_over and all(sum(map(share_of_memory, processes)) > room for _ in range(2)):
        return over_memory(request)
    if clock.cpu_seconds > request.cpu_seconds:
        return End("timed out", f"it used over {request.cpu_seconds:g} s of CPU time")
    if clock.idle > request.clock_seconds:
        return End("timed out", f"it slept or waited for over {request.clock_seconds:g} s")
    return None


def over_memory(request: Request) -> End:
    return End("over a limit", f"it needed over {request.memory_bytes / 1e6:g} MB for memory and files")


def share_of_memory(process: Process) -> int:
    """Its bytes, with each page divided among the processes that share it."""
    for name in ("smaps_rollup", "smaps"):  # not every kernel has the first
        with suppress(OSError):
            sizes = re.findall(rb"\nPss: +(\d+)", Path(f"/proc/{process.pid}/{name}").read_bytes())
            return 1024 * sum(map(int, sizes))
    return process.resident_bytes if Path(f"/proc/{process.pid}").exists() else 0


def is_ready(process: Process) -> bool:
    if process.state in READY or process.threads == 1:
        return process.state in READY
    with suppress(OSError, IndexError):  # a thread has just ended
        return any(stat_of(thread)[0] in READY for thread in Path(f"/proc/{process.pid}/task").iterdir())
    return False


def stat_of(folder: Path) -> list[bytes]:
    """As in proc(5), from field 3."""
    return (folder / "stat").read_bytes().rpartition(b")")[2].split()


def descendants() -> list[Process]:
    children: dict[int, list[Process]] = {}
    for folder in Path("/proc").iterdir():
        if not folder.name.isdigit():
            continue
        with suppress(OSError, IndexError):  # it has just ended
            stat = stat_of(folder)
            state, parent, ticks, threads, pages = stat[0], stat[1], stat[11:15], stat[17], stat[21]
            seconds = sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")
            process = Process(int(folder.name), state, int(threads), seconds, int(pages) * mmap.PAGESIZE)
            children.setdefault(int(parent), []).append(process)
    found = children.pop(os.getpid(), [])
    for process in found:  # the list grows as it is read
        found.extend(children.pop(process.pid, []))
    return found


def end_processes(children: list[int]) -> tuple[dict[int, int], int]:
    """Kill them and all that they started. Returns their wait statuses, and the most memory of any in bytes."""
    kill_descendants()
    ended = [os.wait4(child, 0) for child in children]
    with suppress(ChildProcessError):
        while True:
            if os.waitpid(-1, os.WNOHANG)[0] == 0:
                kill_descendants()
                time.sleep(0.001)
    return {pid: status for pid, status, _ in ended}, max(usage.ru_maxrss for *_, usage in ended) * 1024


def kill_descendants() -> None:
    for pid in [-1] if OWNS_NAMESPACE else [process.pid for process in descendants()]:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


def early_exit(status: int) -> End:
    if os.WIFSIGNALED(status):
        return End("exited", f"a signal ended it ({signal.strsignal(os.WTERMSIG(status))})")
    return End("exited", f"it exited before its last line, with code {os.WEXITSTATUS(status)}")


def set_limits(request: Request, source: str) -> None:
    # This limit makes a huge request fail at once. But it counts the whole of each thread's stack, used or not.
    may_start_threads = any(word in source.lower() for word in ("thread", "multiprocessing", "executor"))
    stacks = request.threads * max(STACK_BYTES, resource.getrlimit(resource.RLIMIT_STACK)[0])
    for kind, limit in (
        (resource.RLIMIT_DATA, request.memory_bytes + (stacks if may_start_threads else 0)),
        (resource.RLIMIT_FSIZE, request.file_bytes),
        (resource.RLIMIT_CPU, math.ceil(request.cpu_seconds) + 5),  # in case the supervisor is gone
        (resource.RLIMIT_CORE, 0),
    ):
        with suppress(ValueError):  # the limit is lower already
            resource.setrlimit(kind, (limit, limit))

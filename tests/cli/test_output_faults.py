"""Closed streams, full disks and exports change no result and lose no file."""

import errno
import json
import os
from pathlib import Path

import pytest
from endpoint import error, free_port
from project import add, model, sums

from evalspec.support.disk import DiskError, file_error

FULL = Path("/dev/full")
needs_full_device = pytest.mark.skipif(not FULL.exists(), reason="this system has no /dev/full")


def graded(project, name, right, count=12):
    """The folder of a run in which the first `right` answers are right."""
    rows = [row | {"prediction": row["ideal"] if n < right else "no"} for n, row in enumerate(sums(count))]
    project.write(f"{name}.jsonl", rows)
    return project.json("grade", project.spec(sums(count)), f"{name}.jsonl")["path"]


def exit_code(project, *arguments, **streams):
    process = project.start(*arguments, **streams)
    process.communicate(timeout=500)
    return process.returncode


@pytest.fixture
def unread_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    yield writer
    os.close(writer)


@pytest.mark.slow
def test_a_reader_that_has_left_changes_no_exit_code(project, serve, unread_pipe):
    good, bad = graded(project, "good", 12), graded(project, "bad", 0)
    assert exit_code(project, "compare", good, bad, "--gate", "0.02", stdout=unread_pipe) == 1
    assert exit_code(project, "export", good, stdout=unread_pipe) == 0
    endpoint = serve(lambda request: error(400, "too hard") if "3 plus" in request.last else add(request))
    assert (
        exit_code(project, "run", "spec.yaml", *model(endpoint), "--json", stdout=unread_pipe, stderr=unread_pipe) == 3
    )


@needs_full_device
@pytest.mark.parametrize("fault", ["closed", "full", "unread"])
@pytest.mark.slow
def test_a_broken_stderr_changes_no_result(project, serve, unread_pipe, fault):
    """A pool reports its dead server, and a user's template prints."""
    loud = "class Loud(Eval):\n    def grade(self, s, a):\n        print('hi', flush=True)\n        return True\n"
    project.write("mine.py", f"from evalspec import Eval\n{loud}")
    endpoint = serve(add)
    pool = f"model.base_url=[{endpoint.url},http://127.0.0.1:{free_port()}/v1]"
    with FULL.open("w") as full:
        streams = {"closed": {"preexec_fn": lambda: os.close(2)}, "full": {"stderr": full}}
        command = ("run", project.spec(sums(20), "template: mine:Loud\n"), "model=m", pool, "--json")
        process = project.start(*command, **streams.get(fault, {"stderr": unread_pipe}))
        summary = json.loads(process.communicate(timeout=500)[0])
    assert (process.returncode, summary["counts"]["graded"], len(endpoint.requests)) == (0, 20, 20)


def test_the_progress_display_survives_a_terminal_that_hangs_up(project, serve):
    pty = pytest.importorskip("pty")
    terminal, device = pty.openpty()
    hung_up = []

    def reply(request):
        if not hung_up:
            os.read(terminal, 1)  # the bar has been drawn
            hung_up.append(os.close(terminal))
        return add(request)

    project.env["TERM"] = "xterm"
    code = exit_code(project, "run", project.spec(sums(5)), *model(serve(reply)), stderr=device)
    os.close(device)
    assert (code, len(hung_up)) == (0, 1)


@needs_full_device
@pytest.mark.slow
def test_a_full_disk_gives_exit_3_and_its_cause_and_loses_no_file(project):
    import resource

    run = graded(project, "a", 6)
    project("export", run, "--to", "earlier.csv")
    earlier = (project.path / "earlier.csv").read_bytes()
    project.env["PYTHONDONTWRITEBYTECODE"] = "1"
    for command in (
        ("export", run, "--to", "earlier.csv"),
        ("report", run, "--to", "page.html"),
        ("init", "new", "data.jsonl"),
        ("run", "spec.yaml", "-m", "model=a,b", "model.base_url=http://127.0.0.1:9/v1"),
    ):
        said = project(*command, code=3, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20, 20))).stderr
        assert "File too large. Free some disk space" in said
    assert (project.path / "earlier.csv").read_bytes() == earlier
    assert not (project.path / "new.yaml").exists()
    with FULL.open("w") as full:
        assert "stdout: No space left on device" in project("show", run, code=3, stdout=full).stderr


@pytest.mark.parametrize(
    ("number", "advice", "is_disk"),
    [(errno.ENOSPC, "Free some", True), (errno.EROFS, "writable", True), (errno.EACCES, "rights", False)],
)
def test_the_advice_fits_the_cause(number, advice, is_disk):
    made = file_error("runs", OSError(number, os.strerror(number)))
    assert advice in str(made) and os.strerror(number) in str(made)
    assert isinstance(made, DiskError) == is_disk


@pytest.mark.slow
def test_an_export_loses_no_file_and_spoils_no_run(project):
    run = graded(project, "a", 6)
    theirs = project.write("theirs/iter1.jsonl", [{"question": "q", "answer": "a", "messages": [], "prediction": "a"}])
    before = theirs.read_bytes()
    assert "the file exists" in project("export", run, "--format", "iter", "--to", "theirs", code=2).stderr
    assert theirs.read_bytes() == before
    project("export", run, "--format", "iter", "--to", "ours")
    project("export", graded(project, "b", 0), "--format", "iter", "--to", "ours")
    assert '"prediction": "0"' not in (project.path / "ours/iter1.jsonl").read_text()

    folder = Path(run).parent
    project("export", run, "--to", folder / "answers-x.jsonl")
    project("export", run, "--to", folder / "turns.jsonl", code=2)
    (project.path / folder / "grades.jsonl").rename(project.path / folder / "grades-copied.jsonl")
    assert project.json("show", run)["metrics"]["accuracy"] == 0.5
    assert "will hold jsonl, though its name ends in .yaml" in project("export", run, "--to", "r.yaml").stderr


@pytest.mark.parametrize(
    ("command", "name"), [("export", "out.csv"), ("report", "out.md"), ("report", "out.html"), ("compare", "out.md")]
)
def test_a_symbolic_link_stays_and_its_target_is_written(project, command, name):
    runs = [graded(project, "a", 6)] * (2 if command == "compare" else 1)
    target, link = project.write(f"site/{name}", ""), project.path / name
    link.symlink_to(target)
    project(command, *runs, "--to", name)
    assert link.is_symlink() and target.stat().st_size

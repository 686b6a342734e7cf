"""Freezes a run of each kind as this release's folder. It needs podman and bubblewrap, as the slow tests do.

Usage: PYTHONPATH=tests python -m compatibility.freeze
"""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

from compatibility.kinds import ENGINE, FROZEN, SPECS, command, drive, reply, write_cases
from endpoint import Endpoint
from podman import Podman
from project import ROOT, Project, copy_frozen

import evalspec

COLUMNS = ("id", "rollout", "prediction", "correct", "score", "label", "reason", "values", "logprobs", "collected")


def run_all(project):
    endpoint, podman = Endpoint(reply).start(), Podman()
    try:
        podman.make_image()
        (podman.folder / "bin").mkdir()
        (podman.folder / "bin" / ENGINE).symlink_to(podman.command)
        project.env["PATH"] += f"{os.pathsep}{podman.folder / 'bin'}"
        project.env["EVALSPEC_CACHE"] = str(project.path / "cache")
        write_cases(project, endpoint)
        return drive(project, {name: command(name, endpoint) for name in SPECS})
    finally:
        endpoint.stop()
        podman.remove()


def main():
    target = FROZEN / ".".join(evalspec.__version__.split(".")[:2])
    with tempfile.TemporaryDirectory() as folder:
        ran = run_all(project := Project(Path(folder)))
        if failed := {name: case for name, case in ran.items() if case.get("summary", {}).get("status") != "complete"}:
            sys.exit(f"These did not complete: {', '.join(failed)}.")
        runs = project.path / "runs"
        for file in [*runs.rglob(".gitignore"), *runs.rglob(".entry"), *runs.rglob("*lock*")]:
            file.unlink()
        for file in [*runs.rglob("spec.yaml"), *runs.rglob("summary.json")]:
            file.write_bytes(file.read_bytes().replace(folder.encode(), b"../../../.."))
        for file in filter(Path.is_file, runs.rglob("*")):
            if any(str(path).encode() in file.read_bytes() for path in (folder, ROOT, sys.prefix)):
                sys.exit(f"{file.relative_to(runs)} holds a path of this machine.")
        shutil.rmtree(target, ignore_errors=True)
        copy_frozen(runs, target / "runs", Endpoint(reply, 8000))
    rows = {name: [{key: row[key] for key in COLUMNS if key in row} for row in ran[name]["rows"]] for name in ran}
    lines = (f"{json.dumps(name)}: {json.dumps(own)}" for name, own in rows.items())
    (target / "rows.json").write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")


if __name__ == "__main__":
    main()

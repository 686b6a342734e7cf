"""Installed outside the checkout, in a bare environment and an empty folder."""

import json
import subprocess
import sys
import venv
from concurrent.futures import ThreadPoolExecutor

import pytest
from project import ROOT, compare_sections, model

pytestmark = [pytest.mark.install, pytest.mark.embedded, pytest.mark.timeout(1800)]


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_gaia_runs_against_an_endpoint_and_then_as_a_demo(project, serve, tmp_path_factory, source):
    home = tmp_path_factory.mktemp("installed")
    if source == "wheel":
        subprocess.run([sys.executable, "-m", "build", "--outdir", home, ROOT], check=True, capture_output=True)
        url = next(home.glob("*.whl")).as_uri()
    else:
        url = f"git+file://localhost{ROOT.as_posix()}"  # older pips want a host beside an extra
    venv.create(home / "env", with_pip=True)

    def run(program, *arguments, code=0):
        command = [home / "env" / "bin" / program, *arguments]
        done = subprocess.run(command, cwd=project.path, env=project.env, capture_output=True, encoding="utf-8")
        assert done.returncode == code, done.stderr
        return done

    run("pip", "install", url)
    assert sum(path.stat().st_size for path in (home / "env").rglob("*") if path.is_file()) < 150e6
    assert 'pip install ".[local]"' in run("evalspec", "run", "gaia", code=2).stderr

    project.write("own.jsonl", [{"task_id": "a", "Question": "q", "Final answer": "x", "Level": 1, "file_name": ""}])
    endpoints = [*model(serve(lambda request: "x")), *model(serve(compare_sections), "j", "judge.model")]
    summary = json.loads(run("evalspec", "run", "gaia", "data=own.jsonl", *endpoints, "--json").stdout)
    assert (summary["demo"], summary["metrics"]["accuracy"]) == (False, 1)
    run("evalspec", "report", summary["path"], "--to", "report.html")

    def validation(name):
        done = subprocess.run([home / "env/bin/evalspec", "validate", name], cwd=project.path, capture_output=True)
        return name, done.returncode == 0 or b'pip install ".[' in done.stderr

    with ThreadPoolExecutor(2) as pool:
        names = [path.stem for path in (ROOT / "conf").glob("*.yaml")]
        assert [name for name, is_fine in pool.map(validation, names) if not is_fine] == []

    run("pip", "install", f"evalspec[local] @ {url}")
    assert run("evalspec", "run", "gaia", "limit=1").stdout.startswith("DEMO")

import json
import re
import shlex
import subprocess
import sys

import pytest
from podman import IMAGE, typing
from project import ROOT, model

BLOCK = re.compile(r"^```(\w+)(?: title=(\S+))?\n(.*?)^```$", re.MULTILINE | re.DOTALL)


pytestmark = pytest.mark.slow


@pytest.fixture
def podman(podman):
    podman("tag", IMAGE, "docker.io/library/debian:bookworm-slim")
    return podman


def test_the_demos_task_is_solvable_and_not_by_doing_nothing(project, podman, serve):
    tasks = f"data={ROOT}/conf/data/harbor/*/task.toml"
    shown = project("validate", "harbor", tasks, *model(serve(typing({}))), podman.option, "--live").stdout
    assert "1 of 1 tasks have a solution, and none of those fails. Doing nothing scores 0.0%." in shown


def test_the_pages_repair_becomes_a_predictions_file(project, podman, serve):
    blocks = BLOCK.findall((ROOT / "docs/environments.md").read_text(encoding="utf-8"))
    for _, title, text in blocks:
        if title:
            project.write(title, text)
    validate, run, _ = map(shlex.split, next(text for kind, _, text in blocks if kind == "console").splitlines())
    endpoint = serve(typing({"add.sh gives wrong sums. Fix it.": ["sed -i 's/ - / + /' add.sh"]}))
    assert "Doing nothing scores 0.0%" in project(*validate[1:], podman.option).stdout
    summary = project.json(*run[1:], *model(endpoint), podman.option)
    assert summary["headline"]["value"] == 1
    rows = project("export", summary["path"]).stdout
    written = subprocess.check_output([sys.executable, "predictions.py"], input=rows, text=True, cwd=project.path)
    prediction = json.loads(written)
    assert prediction["instance_id"] == "add-1"
    assert prediction["model_patch"].startswith("diff --git a/add.sh")
    assert prediction["model_patch"].endswith("-echo $(($1 - $2))\n+echo $(($1 + $2))\n")

"""A user's working folder, and the real command run in it."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from forks import Fork

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared" / "data"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the real data beside the repository is absent")
needs_sandbox = pytest.mark.skipif(not shutil.which("bwrap"), reason="bubblewrap is absent: apt install bubblewrap")
# Without its bytecode, every command would compile the package again.
_NOT_INHERITED = r"^OPENAI_|_API_KEY$|_BASE_URL$|^AZURE_|^OLLAMA_|_PROXY$|^PYTHONDONTWRITEBYTECODE$"


def some_and_all(step):
    """Runs a test on every `step`-th row, and on all of them under the marker `slow`."""
    return pytest.mark.parametrize("step", [step, pytest.param(1, marks=pytest.mark.slow)], ids=["some", "all"])


def shared_rows(name):
    return [json.loads(line) for line in (SHARED / name).read_bytes().splitlines()]


def sums(count):
    """Rows that `add` answers."""
    return [{"input": f"What is {n} plus {n}?", "ideal": str(2 * n)} for n in range(count)]


def number_in(request):
    return int(re.findall(r"What is (\d+) plus", request.last)[-1])


def add(request):
    return str(2 * number_in(request))


def compare_sections(request):
    """A judge for the shipped prompts: right when a reference is inside the response."""
    prompt = request.body["messages"][0]["content"]
    response = re.search(r"<response>\n(.*)\n</response>", prompt, re.DOTALL)[1]
    references = re.findall(r"<reference>\n(.*?)\n</reference>", prompt, re.DOTALL)
    return f"Verdict: {'Correct' if any(reference in response for reference in references) else 'Incorrect'}"


def model(endpoint, name="m", key="model"):
    return [f"{key}={name}", f"{key}.base_url={endpoint.url}"]


def as_if_old(model_folder):
    """Has its records read as those that an earlier release may have written."""
    (model_folder / ".created-by").unlink()


def copy_frozen(source, target, endpoint):
    """Frozen runs, as if their servers had been at this endpoint's address."""
    shutil.copytree(source, target, dirs_exist_ok=True)
    for file in filter(Path.is_file, target.rglob("*.*")):
        file.write_bytes(re.sub(rb"http://127\.0\.0\.1:\d+/v1", endpoint.url.encode(), file.read_bytes()))
    return target


def _read_at_start(env):
    """A test that changes one of these needs a process of its own."""
    return {name: value for name, value in env.items() if re.match(r"PYTHON|LC_|LANG|SSL_|TZ$", name)}


class Project:
    def __init__(self, path, downloads=False):
        self.path = path
        self.env = {k: v for k, v in os.environ.items() if not re.search(_NOT_INHERITED, k.upper())}
        if not downloads:
            # To load the system's certificates is an eighth of a short command.
            self.env |= {"SSL_CERT_FILE": str(ROOT / "tests" / "unused.pem"), "HF_HUB_CACHE": str(path / ".hub")}
        self._usual_start = _read_at_start(self.env)
        self.processes = []

    def write(self, name, content):
        """Text as it is, or a list of rows as JSON Lines."""
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, str) else "".join(json.dumps(row) + "\n" for row in content)
        path.write_text(text, encoding="utf-8", newline="")
        return path

    def spec(self, rows, text="template: match\n"):
        """Writes spec.yaml and its data."""
        self.write("data.jsonl", rows)
        return self.write("spec.yaml", f"data: data.jsonl\n{text}").name

    def start(self, *arguments, **options):
        command = [sys.executable, "-m", "evalspec", *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
        self.processes.append(subprocess.Popen(command, cwd=self.path, env=self.env, **pipes | options))
        return self.processes[-1]

    def __call__(self, *arguments, code=0, **options):
        """Runs evalspec, and checks its exit code and that it showed no traceback."""
        can_fork = sys.platform == "linux" and not options and _read_at_start(self.env) == self._usual_start
        process = Fork(arguments, self.path, self.env) if can_fork else self.start(*arguments, **options)
        return self.finish(process, code)

    def finish(self, process, code=0):
        stdout, stderr = process.communicate(timeout=500)
        assert process.returncode == code, f"exit {process.returncode}\n{stdout}\n{stderr}"
        assert "Traceback" not in stderr, stderr
        return subprocess.CompletedProcess(process.args, code, stdout, stderr)

    def json(self, *arguments, code=0):
        return json.loads(self(*arguments, "--json", code=code).stdout)

    def rows(self, summary, *flags):
        return [json.loads(line) for line in self("export", summary["path"], *flags).stdout.splitlines()]

"""One run of one harness against a new endpoint: its cost, once it is known to have done the whole work."""

import json
import math
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path

from works import (
    DEFAULT_PROVIDER,
    FLOOR,
    INSPECT,
    LM_EVAL,
    LM_EVAL_BATCHED,
    OPTIONS,
    RESUMED,
    SEARCH_BYTES,
    SEARCH_RESULTS,
    STREAMED,
    Work,
    expected_accuracy,
    write_data,
)

from evalspec.support.shipped import PROMPTS
from evalspec.support.templating import Template

HERE = Path(__file__).resolve().parent
PEERS = {
    LM_EVAL: ("with_lm_eval.py", ["lm_eval[api]==0.4.13"]),
    INSPECT: ("with_inspect.py", ["inspect_ai==0.3.298", "openai==3.76.1"]),
}
PEERS[LM_EVAL_BATCHED] = PEERS[LM_EVAL]
OFFLINE = {"HF_HUB_OFFLINE": "1", "HF_DATASETS_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "DO_NOT_TRACK": "1"}
KEY = "sk-bench-not-a-real-key"

Figures = dict[str, float]


def peer_python(peer: str) -> Path:
    """The interpreter of the peer's own environment, which is made on first use."""
    folder, packages = HERE / ".envs" / peer, PEERS[peer][1]
    python, installed = folder / "bin" / "python", folder / "installed.txt"
    if not installed.is_file() or installed.read_text(encoding="utf-8").split() != packages:
        print(f"Installing {peer} in {folder}", file=sys.stderr)
        for command in ([sys.executable, "-m", "venv", str(folder)], [str(python), "-m", "pip", "install", *packages]):
            done = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace")
            if done.returncode:
                sys.exit(f"{done.stderr[-2000:]}\n{peer} could not be installed. Use --no-peers to go without it.")
        installed.write_text(" ".join(packages), encoding="utf-8")
    return python


@contextmanager
def endpoint(work: Work) -> Iterator[int]:
    """The port of a new endpoint, which ends when its stdin is closed."""
    command = [sys.executable, str(HERE / "endpoint.py"), str(work.delay), str(work.reply_bytes), str(work.turns)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout
        yield int(process.stdout.readline())


def measure(row: str, work: Work, folder: Path, port: int, checkout: Path | None = None) -> Figures:
    write_data(folder / "data.jsonl", work)
    url = f"http://127.0.0.1:{port}"
    variables = {"OPENAI_BASE_URL": f"{url}/v1", "OPENAI_API_KEY": KEY} if row == DEFAULT_PROVIDER else {}
    if checkout:
        variables["PYTHONPATH"] = str(checkout.absolute())
    figures, summary = _timed(row, _command(row, work, folder, url), folder, variables)
    with closing(HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("GET", "/stats")
        stats = json.load(connection.getresponse())
    # A resumed run has the endpoint of the run before it, so these totals show that it asked nothing.
    for what, got, expected in [
        ("prompts", stats["prompts"], work.samples * (len(OPTIONS) if work.by_logprob else work.turns + work.verdicts)),
        ("questions answered", stats["answered"], work.samples),
        ("searches", stats["searches"], work.samples * (work.turns - 1)),
        ("graded", summary["counts"]["graded"], work.samples),
        ("accuracy", summary["metrics"]["accuracy"], expected_accuracy(work.samples)),
    ]:
        if not math.isclose(got, expected):
            sys.exit(f"{row} did not do the work. {what}: {got}, expected {expected}.")
    if stats["longest_request"] < SEARCH_BYTES * (work.turns - 1):
        sys.exit(f"{row} did not send all tool results: its longest request had {stats['longest_request']:,} bytes.")
    return figures if row == RESUMED else figures | {"span": stats["span"], "endpoint CPU": stats["cpu"]}


def _command(row: str, work: Work, folder: Path, url: str) -> list[str]:
    arguments = ["data.jsonl", f"{url}/v1", str(work.concurrency)]
    if row == FLOOR and work.verdicts:
        (folder / "prompt.txt").write_text(
            _judge_prompt("criterion" if work.criteria else "equivalence"), encoding="utf-8"
        )
        return [sys.executable, str(HERE / "clients" / "judged_floor.py"), *arguments]
    if row == FLOOR:
        return [sys.executable, str(HERE / "clients" / "floor.py"), *arguments, "stream" if work.stream else "whole"]
    if row in PEERS and work.by_logprob:
        batch_size = len(OPTIONS) if row == LM_EVAL_BATCHED else 1
        client = HERE / "clients" / "with_lm_eval_logprob.py"
        return [str(peer_python(LM_EVAL)), str(client), *arguments, str(batch_size)]
    if row in PEERS:
        return [str(peer_python(row)), str(HERE / "clients" / PEERS[row][0]), *arguments]
    spec = "template: match\ndata: data.jsonl\n"
    if work.by_logprob:
        spec = "template: choice\ndata: {path: data.jsonl, fields: {choices: options}}\n"
        spec += "choice: {key: index, scoring: logprob}\n"
    if work.criteria:
        spec = "template: rubric\ndata: {path: data.jsonl, fields: {criteria: criteria}}\n"
    if work.is_judged:
        spec = "template: judge\ndata: data.jsonl\n"
    if work.verdicts:
        spec += f"judge: {{model: {{name: m, base_url: '{url}/v1'}}}}\n"
    if work.turns > 1:
        search = {"engine": "searxng", "url": url, "results": SEARCH_RESULTS}
        spec += f"agent: {json.dumps({'max_turns': 40, 'max_context_tokens': 10**6, 'tools': [{'search': search}]})}\n"
    (folder / "bench.yaml").write_text(spec, encoding="utf-8")
    overrides = ["model=m", f"concurrency={work.concurrency}", "output=runs"]
    if row != DEFAULT_PROVIDER:
        overrides.append(f"model.base_url={url}/v1")
    if row == STREAMED or work.stream:
        overrides.append("model.stream=true")
    return [sys.executable, "-m", "evalspec", "run", "bench.yaml", *overrides, "--json"]


def _judge_prompt(name: str) -> str:
    """The shipped prompt with slots for str.format, so that the floor sends the same requests."""
    source = (PROMPTS / f"{name}.jinja").read_text(encoding="utf-8").split("---\n", 2)[2]
    slots = {slot: f"{{{slot}}}" for slot in ("question", "answer", "criterion")} | {"ideals": ["{ideal}"]}
    return Template(source).render(slots | {"labels": {"Yes": 1, "No": 0}, "marker": "Verdict"})


def _timed(row: str, command: list[str], folder: Path, variables: dict[str, str]) -> tuple[Figures, dict[str, Figures]]:
    """The whole process's cost, and the summary on its last line."""
    homes = dict.fromkeys(["HF_HOME", "XDG_CACHE_HOME", "XDG_DATA_HOME"], str(folder / "home"))
    environment = os.environ | OFFLINE | homes | variables | dict.fromkeys(["NO_PROXY", "no_proxy"], "127.0.0.1")
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode, as the peers do
    out, err = folder / "stdout", folder / "stderr"
    with out.open("wb") as stdout, err.open("wb") as stderr:
        start = time.perf_counter()
        with subprocess.Popen(command, cwd=folder, env=environment, stdout=stdout, stderr=stderr) as process:
            _, status, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - start
    if status:
        sys.exit(f"{err.read_text(encoding='utf-8', errors='replace')[-3000:]}\n{row} failed.")
    memory = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    figures = {"CPU": usage.ru_utime + usage.ru_stime, "wall": wall, "memory": memory}
    return figures, json.loads(out.read_bytes().splitlines()[-1])

"""The docs' files are written, and their commands run, with every outside service swapped for a loopback one."""

import functools
import json
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import wire
from project import ROOT, SHARED, compare_sections, needs_shared
from scorer import Scorer

import evalspec
from evalspec.spec.load import load_spec
from evalspec.spec.suite import members_of
from evalspec.support import services

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w+)(?: title=(\S+))?\n(.*?)^```$", re.MULTILINE | re.DOTALL)
# These download their data, and get their demo's in its place. paper.yaml inherits from a shipped spec.
BENCHMARKS = {path.stem for path in (ROOT / "conf").glob("*.yaml")} - {"trivia"} | {"paper.yaml", "conf/gaia.yaml"}


def blocks(page):
    return BLOCK.findall(page.read_text(encoding="utf-8"))


def on_loopback(command, url, stored_run):
    words = shlex.split(command, comments=True)
    command = re.sub(r"\s+#.*", "", command)
    command = re.sub(
        r"(?<=base_url=)\S+", lambda found: re.sub(r"https?://[^\s,\]'\"]+", url, found[0], count=1), command
    )
    command = re.sub(r"\bRUN(_[AB])?\b", lambda found: stored_run(found[0]), command).replace("--id ID", "--id 0")
    if "runs" in words and not Path("runs").exists():
        stored_run("RUN")
    if words[1] in ("run", "validate") and words[2:3] == ["card.yaml"]:
        with_demo_data(Path("card.yaml"))
    is_shipped = len(words) > 2 and words[2] in BENCHMARKS
    is_demo = is_shipped and words[1] == "run" and not any(word.startswith("model=") for word in words)
    if is_demo or "model=embedded" in words:
        return command.replace(" run ", " validate ", 1)  # the embedded model has tests of its own
    if not is_shipped:
        return command
    demo = load_spec(words[2]).settings
    command = re.sub(r" data(\.fields\.\w+)?=\S+", "", command) + f" data={shlex.quote(demo.data.path)}"
    command += f" few_shot.data={shlex.quote(demo.few_shot.data.path)}" if demo.few_shot.data else ""
    return command + f" judge.model.base_url={url}" * bool(demo.judge)


def with_demo_data(suite):
    """Rewrites a suite of shipped benchmarks, so that it downloads nothing."""
    entries = []
    for member in members_of(suite):
        demo = load_spec(suite, member=member).values
        own = {key: demo[key] for key in ("data", "few_shot", "rollouts") if demo.get(key)}
        entries.append({"spec": member.path.stem, **own})
    suite.write_text(json.dumps({"suite": entries}))


SHOP = {
    "How do I get a refund?": "Within 30 days, with your receipt.",
    "When will my parcel come?": "In two working days.",
    "Show order 1042 as JSON.": '{"order": 1042, "status": "sent"}',
    "Give only the tracking code of order 1042.": "PK-7731",
}


def reply(request):
    if "message" in request.body:  # the application of testing-your-application.md
        return {"reply": SHOP.get(request.body["message"], "OK"), "passages": list(SHOP.values())}
    if request.path == "/v1":  # an application, under provider: http
        return {"answer": "Lima", "sources": [{"text": "Lima is the capital of Peru."}]}
    if request.body.get("echo"):
        return Scorer().vllm(request)
    if "<tool_call>" in json.dumps(request.body):
        return wire.answer(request, "<answer>Lima</answer>")
    if "<reference>" in json.dumps(request.body) and "Verdict: Incorrect" in json.dumps(request.body):
        return wire.answer(request, compare_sections(request))
    asked = re.search(r"Verdict: (Yes|A|Faithful)\b|Rating: N", json.dumps(request.body))
    return wire.answer(request, asked[0].replace("N", "4") if asked else "Lima\nVerdict: Correct")


@pytest.fixture
def url(serve):
    return serve(reply).url


@pytest.fixture
def reader(project, url, monkeypatch):
    """Someone who has followed the README, and has keys and an openai/evals clone."""
    keys = ["OPENAI_API_KEY", "SERPER_API_KEY", "DEEPINFRA_API_KEY", "OPENROUTER_API_KEY", "MY_KEY"]
    variables = dict.fromkeys(keys, "not-a-real-key") | {"OPENAI_BASE_URL": url}
    for service in map(services.service, services.prefixes()):
        variables |= {service.url_env: url, service.api_key_env or "MY_KEY": "not-a-real-key"}
    project.env |= variables | {"HTTPS_PROXY": url}  # so that a service which is not swapped fails here
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(project.path)
    for _, title, text in blocks(PAGES[0]):
        if title:
            project.write(title, text)
    (project.path / "conf").symlink_to(ROOT / "conf")
    entry = "finance_calc: {class: 'evals.elsuite.basic.match:Match', args: {samples_jsonl: own.jsonl}}"
    project.write("clone/evals/registry/evals/own.yaml", entry)
    project.write("clone/evals/registry/data/own.jsonl", [{"input": "q", "ideal": "a"}])
    stored_run = functools.cache(lambda name: evalspec.run("capitals.yaml", [f"model={name}"]).summary["path"])
    return lambda command: on_loopback(command.replace("~/evals", "clone"), url, stored_run)


PATHS = ("README.md", "model-card.md", "research-agent.md", "testing-your-application.md", "own-benchmark.md")


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.name, marks=() if page.name in PATHS else pytest.mark.slow)
        for page in PAGES
        if blocks(page)
    ],
)
def test_a_pages_commands_and_specs_work(project, reader, url, page):
    if page.name in ("code.md", "model-card.md", "research-agent.md") and not shutil.which("bwrap"):
        pytest.skip("bubblewrap is absent: apt install bubblewrap")
    if page.name == "CONTRIBUTING.md":  # It edits the package, and `python -m` prefers a copy in the working folder.
        for folder in ("evalspec", "schemas", "prompts"):
            shutil.copytree(ROOT / folder, project.path / folder)
    for language, title, text in blocks(page):
        scripts = []
        if title:
            project.write(title, re.sub(r"http://127\.0\.0\.1:8000[\w/]*", url, text))
        elif language == "yaml":
            base = project.write("base.yaml", "template: match\ndata: rows.jsonl\n")
            assert load_spec(project.write("part.yaml", f"defaults: [{base.name}]\n{text}")).problems == []
        elif language == "python":
            scripts = [shlex.join([sys.executable, "-c", text])]
        elif language == "sh":
            lines = [line for line in text.replace("\\\n", "").splitlines() if line.startswith("evalspec ")]
            scripts = [f"{shlex.quote(sys.executable)} -m {reader(line)}" for line in lines]
        for script in scripts:
            done = subprocess.run(
                script, shell=True, cwd=project.path, env=project.env, capture_output=True, encoding="utf-8"
            )
            is_below_minimum = done.returncode == 1 and "below the --min" in done.stderr  # the mock is a poor model
            assert done.returncode == 0 or is_below_minimum, f"{script}\n{done.stderr}"


@pytest.mark.slow
@needs_shared
def test_the_readmes_table_is_made_from_the_published_answers(project):
    [script] = [text for language, _, text in blocks(ROOT / "docs/moving-here.md") if language == "bash"]
    shutil.copy(SHARED / "gsm8k/example_model_solutions.jsonl", project.path)
    script = re.sub(r"curl .*", "", script).replace("evalspec ", f"{shlex.quote(sys.executable)} -m evalspec ")
    subprocess.run(["bash", "-ec", script], cwd=project.path, env=project.env, check=True)
    table, _legend = (project.path / "gsm8k.md").read_text(encoding="utf-8").split("\n\n")
    assert table in (ROOT / "README.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("name", ["spec", "summary"])
def test_the_references_are_generated_from_the_schemas(name):
    wanted = runpy.run_path(str(ROOT / "docs/generate.py"))["page"](name)
    assert (ROOT / f"docs/{name}-reference.md").read_text(encoding="utf-8") == wanted, "run python docs/generate.py"

"""The kinds of run that are frozen: their specs, data and commands, and the models that answer them.

Frozen runs hold digests of all this, so add to it and change nothing.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import wire
from agents import native, tagged, turn
from podman import IMAGE
from project import ROOT, compare_sections, model, sums
from scorer import Scorer

FROZEN = ROOT / "tests" / "compatibility"
CLASSES = ["Async", "Prompt", "TwoSteps", "AtOnce", "Run", "Record", "NoIdeal", "Reuse"]
AGENT = "template: match\nagent: {tools: [read_file], protocol: %s}\n"
JUDGE = "template: judge\njudge:\n  model: {name: NAME-judge, base_url: 'URL'}\n"
ENGINE = "freezing-engine"
FIRST_SPECS = {
    "match": "template: match\nsystem: Be brief.\ngroup_by: kind\n",
    "includes": "template: includes\ngrading: {extract: last_number}\nlimit: 3\nseed: 5\n",
    "fuzzy": "template: fuzzy\nsampling: {max_tokens: 50}\n",
    "json": "template: json\n",
    "compat": "template: match\ngrading: {compat: openai-evals}\n",
    "few-shot": "template: match\nfew_shot: {count: 2, select: random}\nrollouts: 2\n",
    "shard": "template: match\nshard: 1/2\n",
    "judge": JUDGE + "rollouts: 2\ngrading: {extract: last_number}\n",
    "judge-schema": JUDGE
    + "  prompt: own.jinja\n  labels: {'yes': true, 'no': false}\n  field: right\n  confidence: sure\n"
    + "  schema: {type: object, properties: {right: {type: string}, sure: {type: integer}}}\n",
    "judge-fractions": JUDGE
    + "  prompt: own.jinja\n  labels: {Good: 1, Partly: 0.5, Poor: 0.1}\n  metrics: {not_poor: Good + Partly}\n",
    "judge-reminder": JUDGE,
    "judge-recorded": JUDGE,
    "judge-in-python": "template: judge\njudge: python:mine:judge\n",
    "python-model": "template: match\nrollouts: 2\n",
    "agent-native": AGENT % "native",
    "agent-tags": AGENT % "tags",
} | {name: f"template: mine:{name}\n" for name in CLASSES}
# Release 2.0 has these too, on rows with more columns.
SPECS = FIRST_SPECS | {
    "choice": "template: choice\nchoice: {key: text, shuffle: true}\nrollouts: 2\n",
    "logprob": "template: choice\nchoice: {key: text, scoring: logprob}\n",
    "likelihood": "template: likelihood\n",
    "instructions": "template: instructions\n",
    "calls": "template: calls\n",
    "translation": "template: translation\n",
    "rubric": JUDGE.replace("judge\n", "rubric\n", 1),
    "pairwise": JUDGE.replace("judge\n", "pairwise\n", 1),
    "turns": JUDGE,
    "code": 'template: code\ncode: {program: "{{ code }}\\nassert total == {{ row.ideal }}"}\n',
    "cases": "template: code\ncode: {cases: cases}\n",
    "settings": "template: later:Near\nsettings: {tolerance: 1}\n",
    "checks": JUDGE.replace("judge\n", "checks\n", 1)
    + "checks:\n- {name: has, template: includes}\n- {name: short, assert: answer | length < 2}\n"
    + "- {name: judged, template: judge}\n- {name: near, template: 'later:Near', settings: {tolerance: 2}}\n",
    "images": "template: match\n",
    "clusters": "template: match\n",
    "step": "template: match\n",
    "messages": "template: match\n",
    "responses": "template: match\n",
    "http": "template: match\n",
    "environment": "template: reward\nenvironment: {mcp: {command: [python, world.py]}}\n"
    + "user: {model: {name: NAME-user, base_url: 'URL'}, stop: [Bye]}\n",
    # No such engine is there when it is resumed.
    "container": "template: reward\nagent: {tools: [bash]}\nlimit: 2\n"
    + f"environment: {{engine: {ENGINE}, image: '{IMAGE}', collect: cat /tmp/sum,"
    + " verify: '[ $(cat /tmp/sum) = {{ ideal }} ]'}\n",
}
FIELDS = {
    "choice": {"choices": "options"},
    "logprob": {"choices": "options"},
    "likelihood": {"ideal": "{{ ' ' ~ ideal }}"},
    "calls": {"tools": "functions", "ideal": "expected"},
    "rubric": {"criteria": "criteria"},
    "pairwise": {"baseline": "baseline"},
    "turns": {"turns": "more"},
    "images": {"files": "image"},
    "clusters": {"cluster": "kind"},
}
OVERRIDES = {
    "step": ["model.step=100"],
    "messages": ["model.api=messages"],
    "responses": ["model.api=responses"],
    "http": [
        "model.provider=http",
        "model.request={model:http,messages:'{{ messages }}'}",
        "model.reply=choices.0.message.content",
        "--reuse",
    ],
}


def last_number(request):
    return int(re.findall(r"What is (\d+) plus", json.dumps(request.body))[-1])


def reply(request):
    """Every case's model and judge, told apart by name. Odd questions are answered wrongly."""
    name = request.body["model"]
    if name in ("logprob", "likelihood"):
        return Scorer().vllm(request)
    number = last_number(request)
    if name == "rubric-judge":
        return f"Verdict: {'No' if number % 2 else 'Yes'}"
    if name == "pairwise-judge":
        return "Verdict: A"
    if name == "environment-user":
        return "Bye" if "It is" in request.last else f"What is {number} plus {number}?"
    if name == "judge-schema-judge":
        return json.dumps({"right": "no" if number % 2 else "yes", "sure": 60 + number})
    if name == "judge-fractions-judge":
        return f"Verdict: {['Good', 'Partly', 'Poor'][number % 3]}"
    if name == "judge-reminder-judge" and not turn(request):
        return "Let me think about it."
    if name.endswith("-judge"):
        return compare_sections(request)
    answer = str(2 * number + number % 2)
    if name == "agent-native" and not turn(request):
        return native(("read_file", {"name": "absent.txt"}))
    if name == "agent-tags":
        return f"<answer>{answer}</answer>" if turn(request) else tagged("read_file", {"name": "absent.txt"})
    if name == "environment":
        return f"It is {answer}." if request.last == "Noted." else native(("note", {"sum": answer}))
    if name == "container":
        return "Done." if turn(request) else native(("bash", {"command": f"echo {answer} >/tmp/sum"}))
    if name == "calls":
        return native(("note", {"sum": answer}))
    if name in ("messages", "responses"):
        return wire.answer(request, answer)
    return {"choice": "Answer: A", "code": f"total = {answer}", "cases": f"print({answer})"}.get(name, answer)


def command(name, endpoint):
    if name == "judge-recorded":
        return ["grade", f"{name}.yaml", "recorded.jsonl", "model=earlier"]
    if name == "python-model":
        return ["run", f"{name}.yaml", "model=python:mine:model", "--reuse"]
    return ["run", f"{name}.yaml", *model(endpoint, name), *OVERRIDES.get(name, ())]


def with_more_columns(row):
    function = {"name": "note", "parameters": {"type": "object", "properties": {"sum": {"type": "string"}}}}
    return row | {
        "options": [row["ideal"], "none"],
        "criteria": ["Gives the sum."],
        "baseline": "A number.",
        "more": ["Are you sure?"],
        "instruction_id_list": ["punctuation:no_comma"],
        "kwargs": [{}],
        "functions": [function],
        "expected": [{"note": {"sum": [row["ideal"]]}}],
        "cases": [{"input": "", "output": row["ideal"]}],
        "image": "dot.png",
    }


def write_cases(project, endpoint):
    rows = [row | {"kind": "ab"[n % 2], "tolerance": n // 3} for n, row in enumerate(sums(4))]
    project.write("data.jsonl", rows)
    project.write("more.jsonl", map(with_more_columns, rows))
    (project.path / "dot.png").write_bytes(b"\x89PNG\r\n\x1a\ndot")
    project.write("no-ideals.jsonl", [{"input": row["input"]} for row in rows])
    project.write("recorded.jsonl", [row | {"prediction": "4"} for row in rows])
    project.write("own.jinja", "{{ question }} ({{ row.kind }}) Expected {{ ideal }}, and got {{ answer }}.")
    for name, text in SPECS.items():
        data = "no-ideals.jsonl" if name == "NoIdeal" else "data.jsonl"
        if name not in FIRST_SPECS:
            data = json.dumps({"path": "more.jsonl", "fields": FIELDS.get(name, {})})
        project.write(f"{name}.yaml", f"data: {data}\n" + text.replace("NAME", name).replace("URL", endpoint.url))
    project.write("paid.txt", "")
    project.write("helper.py", "def double(number):\n    return 2 * number\n")
    for file in ("mine.py", "later.py", "world.py"):
        shutil.copy(FROZEN / file, project.path)


def drive(project, commands):
    project.write("cases.json", json.dumps(commands))
    shutil.copy(FROZEN / "drive.py", project.path)
    env = project.env | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{project.env['PATH']}"}  # for world.py
    subprocess.run([sys.executable, "drive.py"], cwd=project.path, env=env, check=True, timeout=500)
    return json.loads((project.path / "ran.json").read_bytes())

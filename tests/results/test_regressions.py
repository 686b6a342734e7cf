"""From a sheet of cases to a strict gate and a comment on a pull request."""

import json
import re
import shlex
from pathlib import Path

import pytest
from endpoint import error
from markdown_it import MarkdownIt
from project import ROOT, model

import evalspec
from evalspec.cli import main
from evalspec.report.comment import Section, comment
from evalspec.results.difference import compare
from evalspec.results.regressions import BrokenCase, Regressions
from evalspec.store.run import open_run

PAGE = (ROOT / "docs/testing-your-application.md").read_text(encoding="utf-8")
FILES = dict(re.findall(r"^```\w+ title=(\S+)\n(.*?)^```$", PAGE, re.MULTILINE | re.DOTALL))
SHOP = {"refund": "30 days, with a receipt.", "parcel": "Two working days.", "JSON": '{"order": 1, "status": "sent"}'}
SHOP |= {"tracking": "PK-7731"}
MARKUP = "`` <img src=x> | [a](http://127.0.0.1/) @team #1\n# `b"
SPEC = """template: checks
checks:
  - {name: has, template: includes, ideal: must}
  - {name: short, assert: answer | length < 9}
"""


@pytest.fixture
def command(project, monkeypatch, capsys, caplog):
    """Runs evalspec in this process, and gives its exit code and all that it said."""
    monkeypatch.chdir(project.path)
    monkeypatch.setattr("evalspec.cli.log_to_stderr", lambda: None)  # it would outlast the test

    def run(*arguments):
        caplog.clear()
        return main(list(map(str, arguments))), capsys.readouterr().out + caplog.text

    return run


@pytest.fixture
def version(project, serve, command):
    """Runs a model with these replies on rows that each want `must`, and gives the run's folder."""

    def run(name, replies, *overrides, must="ok"):
        spec = project.spec([{"id": f"case{n}", "input": str(n), "must": must} for n in range(len(replies))], SPEC)
        endpoint = serve(lambda request: replies[int(request.last)] or error(400, "down"))
        return evalspec.run(spec, [*model(endpoint, name), *overrides]).path

    return run


def shop(replies):
    def reply(request):
        text = next(text for word, text in replies.items() if word in request.body["message"])
        return {"reply": text, "passages": ["p"], "calls": []}

    return reply


@pytest.mark.parametrize(
    ("before", "after", "code", "broken"),
    [
        (["ok", "no"], ["ok", "no"], 0, {}),
        (["ok", "no"], ["no", "ok"], 1, {"case0": ["has"]}),
        (["ok", "no"], ["ok", "no, and at length"], 1, {"case1": ["short"]}),
        (["ok", "ok"], ["ok", None], 1, {"case1": []}),
        (["ok", "ok"], ["ok"], 1, {"case1": []}),
        (["ok", None], ["ok", "no"], 3, {}),
        (["ok", None], ["ok", "ok"], 0, {}),
    ],
    ids=["same", "equal-score", "in-a-failing-case", "error", "lacking", "no-baseline", "no-baseline-needed"],
)
def test_strict_fails_on_whatever_passed_before(command, version, before, after, code, broken):
    exit_code, said = command("compare", version("a", before), version("b", after), "--strict", "--json")
    cases = json.JSONDecoder().raw_decode(said)[0]["strict"]["broken"]
    assert (exit_code, {case["id"]: [check["name"] for check in case["checks"]] for case in cases}) == (code, broken)


@pytest.mark.parametrize("names", [["one"], ["one", "two"]], ids=["run", "suite"])
def test_a_version_that_answers_nothing_fails_with_a_comment(project, serve, command, version, names):
    project.write("a.json", [evalspec.load_run(version("a", ["ok"], f"name={name}")).summary for name in names])
    down = [*model(serve(lambda request: error(500, "down")), "b"), "retries=0", "outage=0"]
    project.write("b.json", [evalspec.run("spec.yaml", [*down, f"name={name}"]).summary for name in names])
    code, said = command("compare", "a.json", "b.json", "--strict", "--to", "comment.md")
    text = Path("comment.md").read_text(encoding="utf-8")
    assert (code, text.count("- `case0`: `no answer: ")) == (1, len(names))
    assert "+0.0" not in said + text


def test_the_comment_fits_on_github_and_starts_with_what_broke(version):
    a, b = (open_run(version(name, ["ok"])) for name in "ab")
    found = {f"benchmark{n}": Regressions([], []) for n in range(300)}
    found["last"] = Regressions([BrokenCase(f"case{n}", "@team " * 99, []) for n in range(500)], [])
    text = comment(dict.fromkeys(found, Section(a, b, compare(a, b))), found, None)
    assert len(text) < 65_536 and text.startswith("## evalspec: 500 cases broke\n\n### `last`")
    assert "more, which `compare --strict` lists" in text and "The rest does not fit" in text


def test_strict_refuses_runs_that_could_show_nothing(command, version):
    a, lenient = version("a", ["ok"]), version("b", ["ok"], "checks.1.assert=answer")
    for other, cause in ((a, "against itself"), (lenient, "graded alike")):
        code, said = command("compare", a, other, "--strict")
        assert (code, cause in said) == (2, True)


def test_strict_and_the_comment_cover_each_benchmark_of_a_suite(project, command, version):
    for side, replies in (("a", {"one": "ok", "two": "ok", "three": "ok"}), ("b", {"one": "ok", "two": "no"})):
        paths = [version(side, [reply], f"name={name}") for name, reply in replies.items()]
        project.write(f"{side}.json", [evalspec.load_run(path).summary for path in paths])
    code, said = command("compare", "a.json", "b.json", "--strict", "--to", "comment.md")
    assert (code, re.findall(r"(\w+)/case0", said)) == (1, ["two", "three"])
    text = Path("comment.md").read_text(encoding="utf-8")
    assert text.startswith("## evalspec: 2 cases broke")
    assert "### `three`\n\n**B lacks this benchmark.**" in text


def test_text_in_the_comment_stays_text(command, version):
    a, b = version("a", [MARKUP], must=MARKUP), version("<b>@b", ["no"], must=MARKUP)
    assert command("compare", a, b, "--to", "comment.md")[0] == 0
    blocks = MarkdownIt().enable("table").parse(Path("comment.md").read_text(encoding="utf-8"))
    pieces = [piece for block in blocks for piece in block.children or ()]
    assert {piece.type for piece in pieces} == {"text", "code_inline", "strong_open", "strong_close"}
    assert f'expected "{" ".join(MARKUP.split())}"' in [piece.content for piece in pieces]
    assert not any("@" in piece.content for piece in pieces if piece.type == "text")


def test_private_data_stays_out_though_only_one_run_says_so(command, version):
    a, b = version("a", ["secret"], "data.private=true", must="secret"), version("b", ["no"], must="secret")
    code, said = command("compare", a, b, "--strict", "--to", "comment.md")
    text = Path("comment.md").read_text(encoding="utf-8")
    assert (code, "- `case0`\n  - `has`" in text) == (1, True)
    assert "secret" not in said + text


def test_the_empty_file_of_a_refused_run_is_named_in_the_comment_too(command, project, version):
    written = project.write("comment.md", "## evalspec: no case broke")
    code, said = command("compare", version("a", ["ok"]), project.write("b.json", ""), "--strict", "--to", written)
    assert (code, "b.json is empty" in said) == (2, True)
    assert re.match(r"## evalspec: the runs could not be compared\s+- `.*b.json is empty", written.read_text("utf-8"))


def test_a_comment_replaces_no_other_file(command, project):
    project.write("README.md", "Mine")
    assert "the file exists" in command("compare", "a", "b", "--to", "README.md")[1]
    assert "Name a .md file" in command("compare", "a", "b", "--to", "a.html")[1]


def test_the_pages_job_comments_on_a_broken_case(project, serve, command):
    branch = serve(shop(SHOP | {"parcel": "We guarantee it tomorrow."}))
    judge = serve(lambda request: f"Verdict: {'Yes' if '<criterion>' in request.last else 'Faithful'}")
    for name, text in FILES.items():
        text = text.replace("default-judge", f"{{model: {{name: j, base_url: '{judge.url}'}}}}")
        project.write(name, text.replace("http://127.0.0.1:8000/chat", branch.url))
    job = FILES[".github/workflows/evals.yml"].replace("$MAIN_URL", serve(shop(SHOP)).url)
    codes = []
    for step in re.findall(r"run: evalspec (.*)", re.sub(r"\$(MAIN|GITHUB_SHA)", "0123abc", job)):
        arguments, _, saved = step.partition(" > ")
        if saved:
            project.write(saved, project(*shlex.split(arguments)).stdout)
        else:
            codes.append(command(*shlex.split(arguments))[0])
    assert codes == [1]
    assert re.search(r"```markdown\n(.*?)```", PAGE, re.DOTALL)[1] in Path("comment.md").read_text(encoding="utf-8")


def test_init_checks_every_cell_of_the_pages_sheet(project, serve, command):
    project.write("cases.csv", FILES["cases.csv"])
    code, said = command("init", "shop", "cases.csv")
    assert code == 0, said
    overrides = shlex.split(said.partition("evalspec run shop.yaml")[2].splitlines()[0])
    wrong = {"refund": "30 days.", "parcel": "I promise two working days.", "JSON": "No.", "tracking": "PK-1"}
    for replies, failed in ((SHOP, []), (wrong, ["must", "forbidden", "kind", "tracking"])):
        rows = evalspec.run("shop.yaml", [*overrides, f"model.base_url={serve(shop(replies)).url}"]).rows()
        assert [check["name"] for row in rows for check in row["checks"] if not check["correct"]] == failed


@pytest.mark.parametrize(
    ("cell", "code"),
    [("not-contains: yes", 2), ("is-json", 2), ("similar(0.8):Hi", 2), ("file://a.py", 2), ("Note: Lima", 0)],
)
def test_init_takes_no_assertion_of_promptfoos_for_an_ideal(project, command, cell, code):
    project.write("cases.csv", f"question,__expected\nWhich city?,Lima\nAnd now?,{cell}\n")
    exit_code, said = command("init", "new", "cases.csv")
    assert (exit_code, "promptfoo" in said, Path("new.yaml").exists()) == (code, bool(code), not code)

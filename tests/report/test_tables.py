"""The table of models by benchmarks, in each format."""

import csv
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from project import SHARED, needs_shared, sums
from recorded import grade_in, marked

from evalspec.report import tables
from evalspec.report.boards import boards
from evalspec.report.names import model_names
from evalspec.report.overview import Overview
from evalspec.store.catalog import runs_below
from evalspec.store.run import open_runs

AWKWARD = "=a|b *c* _d_ `e` <i> [f](g) & 5% #1 $x$ ~^{h}\\i -- @me"


@pytest.fixture
def grade(project):
    return grade_in(project)


def table(project, ending, *runs):
    project("report", *runs or ["runs"], "--to", f"table.{ending}")
    return (project.path / f"table.{ending}").read_text(encoding="utf-8-sig")


def records(text):
    return list(csv.DictReader(text.splitlines()))


def taken(project):
    """The overview of the project's runs, in this process."""
    return Overview(boards(open_runs(runs_below(project.path))))


def rendered_cells(text):
    """The text of each cell as a reader of GitHub's Markdown sees it. Any markup is named in its place."""
    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(text)
    cells = [tokens[at + 1] for at, token in enumerate(tokens) if token.type in ("th_open", "td_open")]
    return ["".join(part.content if part.type == "text" else part.type for part in cell.children) for cell in cells]


def test_each_format_has_intervals_the_best_its_ties_and_tags(project, grade):
    grade("step-1000", [marked("1" * 18 + "00")])
    grade("step-900", [marked("0" + "1" * 17 + "00")])
    grade("step-80", [marked("11" + "0" * 17 + "e")])
    grade("trial", [marked("1" * 20)], "limit=3")
    grade("step-900", [marked("10")], "name=other")

    assert table(project, "md").splitlines()[:6] == [
        "| Model | other (accuracy) | spec (accuracy) | average (by benchmarks) |",
        "| :-- | --: | --: | --: |",
        "| step-80 | – | 10.5% (2.9 to 31.4) `incomplete` | – |",
        "| step-900 | 50.0% (9.5 to 90.5) | ≈ 85.0% (64.0 to 94.8) | 67.5% (31.8 to 100.0) |",
        "| step-1000 | – | **90.0%** (69.9 to 97.2) | – |",
        "| trial | – | 100.0% (43.9 to 100.0) `partial` | – |",
    ]
    rows = records(table(project, "csv"))
    assert [(row["model"], row["benchmark"], row["samples"], row["place"], row["tags"]) for row in rows] == [
        ("step-80", "spec", "20", "", "incomplete"),
        ("step-900", "other", "2", "", ""),
        ("step-900", "spec", "20", "tied", ""),
        ("step-1000", "spec", "20", "best", ""),
        ("trial", "spec", "3", "", "partial"),
    ]
    assert [float(rows[3][name]) for name in ("value", "low", "high")] == pytest.approx([0.9, 0.699, 0.972], abs=1e-3)
    latex = table(project, "tex")
    for part in (r"\textbf{90.0\%}", r"\underline{85.0\%}", "69.9--97.2", r"partial} 100.0\%", "as if the rest were"):
        assert part in latex
    assert tables.terminal_rows(Overview(boards(open_runs(runs_below(project.path)))))[4:] == [
        ["step-900", "50.0%", "85.0% ≈ tied", "67.5%"],
        ["", "9.5% to 90.5%", "64.0% to 94.8%", "31.8% to 100.0%"],
        ["step-1000", "-", "90.0% best", "-"],
        ["", "", "69.9% to 97.2%", ""],
        ["trial", "-", "100.0% [partial]", "-"],
        ["", "", "43.9% to 100.0%", ""],
    ]


def test_a_trial_never_displaces_the_full_run_and_the_choice_is_stated(project, grade):
    full = Path(grade("m", [marked("1" * 10 + "0" * 10)]))
    trial = grade("m", [marked("1" * 10 + "0" * 10)], "limit=3")
    for given_runs in (["runs"], [full.parent], [trial, full]):
        text = table(project, "md", *given_runs)
        assert "| m | 50.0% (29.9 to 70.1) |" in text and text.count("\n| m") == 1
        assert f"m on spec: of 2 runs, the table has the one with the most questions, {full.name}." in text


@pytest.mark.parametrize(
    ("marks", "overrides"), [(20, ["data.where=ideal | int < 38"]), (15, [])], ids=["where", "file"]
)
def test_a_later_part_never_displaces_the_run_with_all_the_questions(project, grade, marks, overrides):
    whole = grade("m", [marked("1" * 19 + "0")])
    os.utime(Path(whole) / "summary.json", (1, 1))
    grade("m", [marked("1" * marks)], *overrides)
    assert [(row["value"], row["samples"]) for row in records(table(project, "csv"))] == [("0.95", "20")]


def test_of_full_runs_the_latest_complete_one_is_taken_unless_each_is_named(project, grade):
    first = grade("m", [marked("1100")])
    second = grade("m", [marked("1000")], "seed=1")
    grade("m", [marked("111e")], "seed=2")
    os.utime(Path(first) / "summary.json", (1, 1))
    assert taken(project).choices() == [
        f"m on spec: of 3 runs, the table has the latest complete one, {Path(second).name} (seed: 1)."
    ]
    names = [row["model"] for row in records(table(project, "csv", first, second))]
    assert names == ["m (seed: 1)", "m (seed: 123)"]


@pytest.mark.parametrize(
    ("overrides", "places"),
    [
        (["limit=10", "limit=10"], ["best", ""]),
        (["limit=3", "limit=10"], ["", ""]),
        (["shard=1/2", "shard=2/2"], ["", ""]),
        (["shard=1/2", "shard=1/2"], ["best", ""]),
        (["data.where=ideal | int < 30", "seed=1"], ["", ""]),
        (["data.where=ideal | int > 0", "seed=1"], ["best", ""]),
    ],
    ids=["one-limit", "smaller-limit", "other-shards", "one-shard", "narrow-filter", "one-row-fewer"],
)
def test_only_runs_of_about_the_same_questions_are_ranked(project, grade, overrides, places):
    grade("a", [marked("1" * 20)], overrides[0])
    grade("b", [marked("0" * 20)], overrides[1])
    found = taken(project)
    assert len(found.boards) == 1
    assert [column.mark(model) for model, column, _ in found.taken()] == places


def test_two_draws_with_a_few_questions_in_common_are_no_tie(project, grade):
    grade("a", [marked("1" * 100)], "limit=20", "seed=1")
    grade("b", [marked("0" * 100)], "limit=20", "seed=2")
    found = taken(project)
    assert [column.mark(model) for model, column, _ in found.taken()] == ["best", ""]
    assert tables.notes(found) == ["b on spec has too few questions in common with the best to be tested against it."]


def test_notes_name_the_data_of_each_question_set(project, grade):
    grade("a", [marked("111")], "data.where=half == 0")
    grade("a", [marked("111")], "data.where=half == 1")
    first, second = tables.notes(taken(project))
    assert first.startswith("spec, question set 1") and first.endswith("data.where: half == 0.")
    assert second.startswith("spec, question set 2") and second.endswith("data.where: half == 1.")


def test_a_note_says_when_many_replies_had_no_answer(project, grade):
    grade("a", [marked("111")], "grading.extract=boxed")
    assert tables.notes(taken(project)) == ["a on spec: 3 of 3 replies had no answer to grade, and count as wrong."]


def test_checkpoints_whose_paths_end_alike_get_a_row_each(project, grade):
    grade("a", [marked("11")], "model=/home/me/run1/final")
    grade("b", [marked("00")], "model=/home/me/run2/final")
    assert [(model, score.value) for model, _, score in taken(project).taken()] == [
        ("run1/final", 1),
        ("run2/final", 0),
    ]


@pytest.mark.parametrize(
    ("names", "shown"),
    [
        (["/a/x/final", "/b/x/final", "/a/y/final"], ["a/x/final", "b/x/final", "a/y/final"]),
        (["/home/me/final", "final", "/home/me/other"], ["me/final", "final", "other"]),
        (["local:/m/q4/model.gguf", "local:/m/q8/model.gguf"], ["q4/model.gguf", "q8/model.gguf"]),
        (["org/model", "lab/model"], ["org/model", "lab/model"]),
    ],
)
def test_a_models_path_keeps_only_the_folders_that_tell_it_apart(names, shown):
    assert list(map(model_names(names).get, names)) == shown


def test_a_class_that_gives_one_model_no_fraction_still_ranks_them_all_by_score(project):
    code = "from evalspec import Eval\n\nright, near = lambda _: 'right', lambda _: 'near'\n\nclass Own(Eval):\n"
    project.write(
        "some.py", code + "    def grade(self, sample, answer):\n        return answer.text == 'right' or 0.5\n"
    )
    spec = project.spec(sums(30), "template: some:Own\n")
    lines = project("run", spec, "-m", "model=python:some:near,python:some:right").stdout.splitlines()
    assert "score" in lines[0] and "right" in lines[1] and "best" in lines[1] and "worse" in lines[2]
    assert [(column.metric, run.value, column.mark(model)) for model, column, run in taken(project).taken()] == [
        ("score", 0.5, ""),
        ("score", 1, "best"),
    ]


def test_runs_that_fresh_moved_aside_are_left_out_and_a_loop_of_links_ends(project, grade):
    run = Path(grade("m", [marked("1")]))
    shutil.copytree(run.parent, f"{run.parent}.old1")
    (run.parent / "up").symlink_to(project.path)
    assert runs_below(project.path / "runs") == [run]


def test_names_stay_text_in_each_format(project, grade):
    grade("m", [marked("1")], f"model.label='{AWKWARD}'", "name='[x]_汉'")
    found = taken(project)
    name = next(iter(found.models))
    assert name == AWKWARD
    assert [cell.replace("\u2060", "") for cell in rendered_cells(tables.markdown(found))[1:3]] == [
        "[x]_汉 (accuracy)",
        name,
    ]
    assert tables.spreadsheet(found).startswith("\ufeffmodel,")
    assert records(tables.spreadsheet(found)[1:])[0]["model"] == f"'{name}"
    assert (
        r"=a\textbar{}b {*}c{*} \_d\_ \textasciigrave{}e\textasciigrave{} \textless{}i\textgreater{} {[}f](g) \& 5\% "
        r"\#1 \$x\$ \textasciitilde{}\textasciicircum{}\{h\}\textbackslash{}i -{}- @me &"
    ) in tables.latex(found)


@settings(derandomize=True, deadline=None)
@given(st.text("ab1 \\`*_[]()<>|~$&#@!:/.;-+w\n", min_size=1))
def test_any_name_is_read_back_from_markdown(name):
    cells = rendered_cells(f"| {tables._for_markdown(name)} | b |\n| - | - |\n")
    assert [cell.replace("\u2060", "") for cell in cells] == [" ".join(name.split()), "b"]


def test_a_table_replaces_an_earlier_one_but_no_other_file(project, grade):
    grade("m", [marked("1")])
    project.write("README.md", "# Mine\n")
    assert "the file exists" in project("report", "runs", "--to", "README.md", code=2).stderr
    assert (project.path / "README.md").read_text() == "# Mine\n"
    assert all(tables.EARLIER_TABLE.match(write(taken(project))) for write in tables.WRITERS.values())


def test_a_page_replaces_an_earlier_one_but_no_other_file(project, grade):
    grade("m", [marked("1")])
    mine = project.write("index.html", "<!doctype html><title>Mine</title>")
    assert "the file exists" in project("report", "runs", "--to", "index.html", code=2).stderr
    assert "Mine" in mine.read_text()
    for _ in range(2):
        project("report", "runs", "--to", "report.html")


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not on PATH")
@pytest.mark.parametrize("preamble", ["", r"\usepackage{booktabs}"])
def test_the_latex_compiles(project, grade, preamble):
    for number, name in enumerate([AWKWARD, "[first", "*second"]):
        grade(f"m{number}", [marked("1e" + str(number % 2))], f"model.label='{name}'", "name=a_b")
    table(project, "tex")
    project.write("paper.tex", rf"\documentclass{{article}}{preamble}\begin{{document}}\input{{table}}\end{{document}}")
    subprocess.run(["pdflatex", "-halt-on-error", "-no-shell-escape", "paper"], cwd=project.path, check=True)


@needs_shared
@pytest.mark.slow
def test_real_outputs_of_three_benchmarks_make_one_table_in_four_formats(project):
    ideal = "data.fields.ideal={{ ground_truth.split('A:')[-1] | trim }}"
    for name in ("6b_finetuning", "175b_verification"):
        solutions = SHARED / "gsm8k/example_model_solutions.jsonl"
        project("grade", "gsm8k", solutions, ideal, f"data.fields.prediction={name}.solution")
    project("grade", "mmlu-pro", SHARED / "mmlu-pro/gemini-1.5-pro-002.jsonl", "model=gemini")
    for name in ("gpt4", "starcoder2"):
        data = [f"data={SHARED}/humaneval/HumanEval.jsonl", "data.fields.prediction=completion"]
        project("grade", "humaneval", SHARED / f"humaneval/{name}.jsonl", *data, f"model={name}")
    right = {row["model"]: float(row["value"]) * int(row["samples"]) for row in records(table(project, "csv"))}
    assert right.pop("gemini") > 417.5
    assert right == pytest.approx({"6b_finetuning": 286, "175b_verification": 742, "gpt4": 140, "starcoder2": 119})
    for ending in ("md", "tex", "html"):
        assert {"21.7", "56.3", "85.4", "72.6"} <= set(re.findall(r"(\d\d\.\d)\\?%", table(project, ending)))

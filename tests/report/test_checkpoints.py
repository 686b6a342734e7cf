"""The average, steps, drops and the comparison of two suites."""

import csv
import json
import random
import re
from itertools import pairwise

import pytest
from project import add, model, number_in, sums
from recorded import grade_in, marked

import evalspec
from evalspec.importer.from_harness.conversion import convert
from evalspec.report import tables
from evalspec.report.loading import boards_in_turn
from evalspec.report.overview import Overview
from evalspec.report.steps import in_order, series_of
from evalspec.results.difference import Difference, average_difference, corrected
from evalspec.results.suites import compare_suites, is_suite, open_suite
from evalspec.stats.average import Part, average
from evalspec.stats.intervals import wilson
from evalspec.stats.paired import paired
from evalspec.store.catalog import runs_below


@pytest.fixture
def grade(project):
    """Grades a model's marks on each named benchmark, and returns the runs' paths."""
    one = grade_in(project)

    def each(name, *overrides, **benchmarks):
        return [one(name, [marked(marks)], f"name={own}", *overrides) for own, marks in benchmarks.items()]

    return each


def taken(project, kind=None):
    return Overview(boards_in_turn(runs_below(project.path)), kind=kind)


def right(count, size=40):
    return "1" * count + "0" * (size - count)


def test_the_average_is_ranked_and_a_note_says_who_has_none(project, grade):
    grade("best", one=right(30), two=right(30))
    grade("near", one=right(31), two=right(27))
    grade("far", one=right(25), two=right(25))
    grade("lacking", one=right(31))
    grade("broken", one=right(31), two="e" + right(30, 39))
    grade("trial", "limit=3", one=right(31), two=right(30))
    table = taken(project)
    assert {name: (own.value, table.averages.mark(name)) for name, own in table.averages.scores.items()} == {
        "best": (0.75, "best"),
        "near": (pytest.approx(0.725), "tied"),
        "far": (0.625, ""),
    }
    assert table.notes == [
        "broken has no average: it is incomplete on two.",
        "lacking has no average: it lacks two.",
        "trial has no average: it has only a part of one, two.",
    ]
    assert "| **75.0%** (64.3 to 84.6) |" in tables.markdown(table)
    assert "& average" in tables.latex(table) and "average" not in tables.spreadsheet(table)


def test_the_csv_has_the_average_of_the_kind_that_is_asked_for(project, grade):
    grade("m", one=right(3, 4), two=right(2, 10))
    assert taken(project).averages.scores["m"].value == pytest.approx(0.475)
    project("report", "runs", "--to", "t.csv", "--average", "questions")
    *_, row = csv.DictReader((project.path / "t.csv").read_text().splitlines())
    assert (row["benchmark"], row["samples"], float(row["value"])) == ("average", "14", pytest.approx(5 / 14))


def test_a_benchmark_under_two_gradings_is_not_counted_twice(project, grade):
    grade("m", one="10", two="11")
    grade("m", "template=includes", one="10")
    table = taken(project)
    assert not table.averages and "has the questions of another column" in table.notes[0]


@pytest.mark.parametrize(("weighting", "figure"), [("", 5 / 14), (", weight_by_size: false", 0.475)])
def test_an_imported_group_gives_the_harnesss_figure(project, serve, monkeypatch, weighting, figure):
    monkeypatch.chdir(project.path)
    for name, size, count in (("one", 4, 3), ("two", 10, 2)):
        rows = [row if at < count else row | {"ideal": "none"} for at, row in enumerate(sums(size))]
        task = {"task": name, "dataset_path": "json", "test_split": "test", "output_type": "generate_until"}
        task |= {"dataset_kwargs": {"data_files": {"test": str(project.write(f"{name}.jsonl", rows))}}}
        project.write(f"tasks/{name}.yaml", json.dumps(task | {"doc_to_text": "input", "doc_to_target": "ideal"}))
    group = f"group: both\ntask: [one, two]\naggregate_metric_list: [{{metric: exact_match{weighting}}}]"
    project.write("tasks/both.yaml", group)
    for name, text in convert(project.path / "tasks", project.path / "out").files.items():
        project.write(f"out/{name}", text)
    evalspec.run_suite("out/both.yaml", model(serve(add)))
    assert taken(project).averages.scores["m"].value == pytest.approx(figure)


@pytest.mark.parametrize(
    ("names", "steps"),
    [
        ("step-900 step-1.5k step-2k step-10k step-1M", [[900, 1500, 2000, 10_000, 1e6]]),
        ("olmo2-7b-90 olmo2-7b-100", [[90, 100]]),
        ("step900-tokens4B step1000-tokens5B", [[900, 1000]]),
        ("run1-step9 run1-step10 run2-step9 run2-step20", [[9, 10], [9, 20]]),
        ("baseline m-9 m-10", [[9, 10]]),
        ("early=1 middle=2.5 late=3", [[1, 2.5, 3]]),
        ("m-9 m-10 final=11", [[9, 10, 11]]),
        ("m-2=1 m-1=2", [[1, 2]]),
        ("a-9=9 a-10=10 b-9=9 b-10=10", [[9, 10], [9, 10]]),
        ("pythia-70m-step5 pythia-160m-step5", []),
        ("llama-8b qwen-7b", []),
        ("llama-2-7b llama-3-8b", []),
        ("a=1 b=1", []),
    ],
)
def test_steps_come_from_names_or_settings_and_give_the_order(names, steps):
    parts = [name.partition("=") for name in names.split()]
    stated = {name: float(step) if step else None for name, _, step in reversed(parts)}
    assert [list(own.values()) for own in series_of(stated).values()] == steps
    assert in_order(stated) == [name for name, _, _ in parts]


def test_one_name_at_several_steps_has_a_row_for_each(project, grade):
    grade("m", "model.step=1000", one=right(5))
    grade("m", "model.step=900", one=right(35))
    table = taken(project)
    assert list(table.models) == ["m step 900", "m step 1000"] and len(table.drops) == 1


@pytest.mark.parametrize("name", ["{}-step-{}", "/out/{}/checkpoint-{}"])
def test_each_training_run_of_a_report_has_its_own_curve_and_drops(project, serve, monkeypatch, name):
    monkeypatch.chdir(project.path)
    spec, good, bad = project.spec(sums(20)), serve(add), serve(lambda request: "no")
    for training, step, endpoint in (("a", 1, good), ("b", 2, bad), ("a", 3, good), ("b", 4, bad), ("a", 5, bad)):
        evalspec.run(spec, model(endpoint, name.format(training, step)))
    table = taken(project)
    curves = {curve.series: list(curve.steps.values()) for curve in table.curves}
    assert curves == {"a": [1, 3, 5], "b": [2, 4]}
    assert [re.search(r"(.) to \S*(.), ", drop).groups() for drop in table.drops] == [("3", "5")]


def test_a_sweep_and_its_reports_list_only_the_real_drop(project, serve):
    def reply(request):
        number, name = number_in(request), request.body["model"]
        known = {"step-900": 36, "step-2k": 35, "step-10k": 15}[name] if number < 40 else 42
        return add(request) if number < known else "no idea"

    for name, rows in (("falls", sums(40)), ("flat", sums(45)[40:])):
        project.write(f"{name}.jsonl", rows)
        project.write(f"{name}.yaml", f"template: match\ndata: {name}.jsonl\n")
    project.write("suite.yaml", "suite: [falls, flat]\naverage: questions\n")
    models = ["-m", *model(serve(reply), "step-10k,step-900,step-2k")]
    said = project("run", "suite.yaml", *models).stdout
    assert [line.split()[0] for line in said.splitlines() if line[:4] == "step"] == ["step-900", "step-2k", "step-10k"]
    assert "by questions" in said and "84.4% best" in said
    for text in (said, tables.markdown(taken(project))):
        lines = text.partition("Drops")[2].strip().splitlines()
        assert [line.partition(" points")[0] for line in lines] == [
            "- average: from step-2k to step-10k, -44.4",
            "- falls: from step-2k to step-10k, -50.0",
        ]
    assert "Drops\n- falls: from step-2k to step-10k" in project("run", "falls.yaml", *models).stdout


def saved(project, name, paths):
    return str(project.write(name, [evalspec.load_run(path).summary for path in paths]))


def test_two_suites_are_compared_by_benchmark_and_on_average(project, grade):
    a = saved(project, "a.json", grade("a", one=right(30), two=right(30)))
    runs = grade("b", one=right(36), two=right(20))
    b = saved(project, "b.json", reversed(runs))
    assert is_suite(a) and not is_suite(runs[0]) and not is_suite(f"{runs[0]}/summary.json")
    result = compare_suites(open_suite(a), open_suite(b), margin=0.05)
    assert {name: own.difference for name, own in result.benchmarks.items()} == {"one": 0.15, "two": -0.25}
    assert (result.average.a, result.average.b, result.average.difference) == pytest.approx((0.75, 0.7, -0.05))
    assert result.gate.failed == ["two"]
    printed = project.json("compare", a, b, "--gate", "0.05", code=1)
    assert (list(printed["benchmarks"]), printed["average"]["samples"]) == (["one", "two"], 80)

    lacking = compare_suites(open_suite(a), open_suite(saved(project, "c.json", runs[:1])), margin=0.05)
    assert (lacking.average, lacking.gate.failed, lacking.notes) == (
        None,
        ["two"],
        ["There is no average: B lacks two."],
    )
    with pytest.raises(evalspec.EvalspecError, match="several runs of one"):
        open_suite(saved(project, "d.json", [*runs, *grade("c", one=right(1))]))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_saved_suite_may_be_reformatted(project, grade, encoding):
    summaries = [evalspec.load_run(path).summary for path in grade("a", one=right(3), two=right(2))]
    for text in (json.dumps(summaries), "\r\n".join(json.dumps(summary, indent=2) for summary in summaries)):
        (project.path / "a.json").write_text(text, encoding=encoding)
        assert list(open_suite(str(project.path / "a.json"))) == ["one", "two"]


@pytest.mark.parametrize(("benchmarks", "size", "chance"), [(2, 30, 0.5), (20, 10, 0.9), (20, 10, 0.5), (3, 100, 0.98)])
def test_the_averages_interval_covers_the_truth(benchmarks, size, chance):
    rng, covered = random.Random(0), 0
    for _ in range(1000):
        shares = [sum(rng.random() < chance for _ in range(size)) / size for _ in range(benchmarks)]
        low, high = average([Part(share, wilson(share, size), size) for share in shares], "benchmarks").interval
        covered += low <= chance <= high
    assert covered >= 935


def lists_a_drop(rng, steps, sizes):
    """Whether a flat training run does, on benchmarks whose questions differ in difficulty."""
    tests = []
    for size in sizes:
        chances = [rng.betavariate(1, 1) for _ in range(size)]
        runs = [[rng.random() < chance for chance in chances] for _ in range(steps)]
        tests.append([Difference(size, *paired(a, b)) for a, b in pairwise(runs)])
    tests.append([average_difference(list(own), "benchmarks") for own in zip(*tests, strict=True)])
    return any(gap.verdict == "worse" for gap in corrected([test for own in tests for test in own]))


@pytest.mark.slow
@pytest.mark.parametrize(("steps", "sizes"), [(20, [30, 50, 100, 100, 200, 300]), (2, [500]), (5, [10] * 20)])
def test_at_most_one_flat_training_run_in_twenty_lists_a_drop(steps, sizes):
    rng = random.Random(0)
    listed = sum(lists_a_drop(rng, steps, sizes) for _ in range(500))
    print(f"{listed} of 500")
    assert listed <= 25

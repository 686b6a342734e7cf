"""Recorded answers in, and exports out."""

import csv
import io
import json

import pytest
from in_process import exported, refusal
from project import SHARED, add, compare_sections, model, needs_shared, sums

import evalspec

SPEC = "template: match\ndata: absent.jsonl\n"


def iter_row(question, answer, prediction, termination="answer"):
    messages = [{"role": "system", "content": "s"}, {"role": "user", "content": question}]
    messages.append({"role": "assistant", "content": f"<think>hm</think><answer>{prediction}</answer>"})
    return {
        "question": question,
        "answer": answer,
        "messages": messages,
        "prediction": prediction,
        "termination": termination,
    }


def failed_row(question, answer):
    return {
        "question": question,
        "answer": answer,
        "error": "Timeout (>1800s)",
        "messages": [],
        "prediction": "[Failed]",
    }


def grades(project, summary):
    return {(row["input"], row["ideal"], row["rollout"]): row["correct"] for row in exported(project, summary)}


def test_deepresearch_rounds_in_any_order_with_splits_errors_and_gaps(project):
    project.write(
        "iter1_split1of2.jsonl", [failed_row("a", "1"), iter_row("twin", "y", "y"), iter_row("a", "1", "\n1\n")]
    )
    project.write(
        "iter1_split2of2.jsonl",
        [iter_row("twin", "x", "y"), iter_row("b", "No", "No answer found.", "exceed available llm calls")],
    )
    project.write(
        "iter2.jsonl",
        [iter_row("twin", "x", "x"), failed_row("b", "No"), iter_row("twin", "y", "y"), iter_row("a", "1", "2")],
    )
    project.write(
        "iter10.jsonl",
        [iter_row("twin", "y", "y") | {"judgement": "Error", "error": "its judge failed"}, iter_row("b", "No", "No")],
    )
    project.write("spec.yaml", SPEC + "grading: {extract: final_answer}\ngroup_by: Level\n")
    files = ["iter10.jsonl", "iter1_split2of2.jsonl", "iter2.jsonl", "iter1_split1of2.jsonl"]
    done = project("grade", "spec.yaml", *files, "--json", code=3)
    summary = json.loads(done.stdout)
    wanted = {
        ("a", "1"): [True, False, None],
        ("twin", "x"): [False, True, None],
        ("twin", "y"): [True] * 3,
        ("b", "No"): [False, None, True],
    }
    assert grades(project, summary) == {
        (*key, n): grade for key, found in wanted.items() for n, grade in enumerate(found, 1)
    }
    assert (summary["counts"]["errors"], summary["counts"]["no_answer"]) == (3, 1)
    assert "missing from iter10.jsonl" in done.stderr


def test_the_judge_is_not_paid_again_when_a_round_is_added(project, serve):
    judge = serve(compare_sections)
    project.write("iter1.jsonl", [iter_row("a", "1", "1"), iter_row("b", "2", "3")])
    project.write("iter2.jsonl", [iter_row("b", "2", "2"), iter_row("a", "1", "1")])
    arguments = ["grade", "gaia", *model(judge, "j", "judge.model")]
    assert project.json(*arguments, "iter2.jsonl")["metrics"]["accuracy"] == 1
    summary = project.json(*arguments, "iter1.jsonl", "iter2.jsonl")
    assert (summary["per_rollout"], summary["demo"], len(judge.requests)) == ([0.5, 1], False, 4)


def test_an_edited_file_is_graded_as_it_now_is(project):
    project.write("spec.yaml", SPEC)
    project.write("mine.jsonl", [{"input": "q", "ideal": 4, "prediction": 4}])
    first = project.json("grade", "spec.yaml", "mine.jsonl")
    assert (first["model"], project.json("grade", "spec.yaml", "mine.jsonl", "model.label=v2")["model"]) == (
        "mine",
        "v2",
    )
    project.write("mine.jsonl", [{"input": "q", "ideal": 4, "prediction": 5}])
    assert project.json("grade", "spec.yaml", "mine.jsonl")["metrics"]["accuracy"] == 0
    assert evalspec.load_run(project.path / first["path"]).summary["metrics"]["accuracy"] == 1


def test_questions_and_ideals_come_from_the_specs_data_by_id_or_question(project):
    project.spec(
        [{"id": key, "Q": f"q{key}", "gold": key, "level": key} for key in "ab"], "template: match\ngroup_by: level\n"
    )
    project.write(
        "spec.yaml", "template: match\ngroup_by: level\ndata: {path: data.jsonl, fields: {input: Q, ideal: gold}}\n"
    )
    project.write("by_id.csv", "ID;Prediction\r\nb;b\r\na;x\r\n")
    project.write(
        "by_question.json", json.dumps([{"question": "qb", "prediction": "b"}, {"question": "qa", "prediction": "x"}])
    )
    for name in ("by_id.csv", "by_question.json"):
        summary = project.json("grade", "spec.yaml", name)
        assert grades(project, summary) == {("qa", "a", 1): False, ("qb", "b", 1): True}
        assert summary["groups"]["level"]["b"]["accuracy"] == 1


@pytest.mark.parametrize(
    ("rows", "arguments", "message"),
    [
        ([{"input": "q", "ideal": "a", "reply": "a"}], [], 'no column "prediction"'),
        ([{"input": "q", "ideal": "a", "prediction": "a"}], ["data.fields.ideal=gold"], 'no column "gold"'),
        ([{"input": "q", "ideal": "a", "prediction": "a"}], ["data.fields.prediction=x"], 'no column "x"'),
        ([{"id": 1, "prediction": "a"}], [], "the spec's data cannot supply it"),
        ([{"id": 1, "input": "q", "ideal": "a", "prediction": "a"}] * 2, [], "already used"),
        ([{"input": "q", "ideal": "b", "prediction": "a"}], ["other.jsonl"], "differs from"),
        ([{"id": 0, "question": "q", "answer": "a"}], ["data.fields.prediction=answer"], "cannot supply it"),
        ([{"id": 5, "input": "q", "prediction": "a"}], ["data=other.jsonl"], 'id "5" is not once'),
        ([{"id": 1, "input": "q", "prediction": "a"}], ["data=other.jsonl"], 'its question has the id "0"'),
        ([{"input": "q", "ideal": "a", "prediction": "a"}], ["./mine.jsonl"], "given twice"),
    ],
)
@pytest.mark.slow
def test_files_that_cannot_be_graded_truthfully_are_refused(project, rows, arguments, message):
    project.write("spec.yaml", SPEC)
    project.write("mine.jsonl", rows)
    project.write("other.jsonl", [{"input": text, "ideal": "a", "prediction": "a"} for text in "qr"])
    assert message in project("grade", "spec.yaml", "mine.jsonl", *arguments, code=2).stderr


@pytest.mark.slow
def test_exports_grade_back_to_the_same_score(project, serve):
    endpoint = serve(lambda request: f"From 7, FINAL ANSWER: {add(request)}" if len(endpoint.requests) % 3 else "0")
    spec = project.spec(sums(6), "template: match\ngrading: {extract: final_answer}\n")
    summary = project.json("run", spec, *model(endpoint), "concurrency=1", "rollouts=2")
    project("export", summary["path"], "--format", "iter", "--to", "out")
    first = json.loads((project.path / "out/iter1.jsonl").read_text().splitlines()[0])
    assert list(first) == ["question", "answer", "messages", "prediction", "termination"]
    assert first["messages"][1] == {"role": "user", "content": first["question"]}
    assert grades(project, project.json("grade", spec, "out/iter1.jsonl", "out/iter2.jsonl")) == grades(
        project, summary
    )
    project("export", summary["path"], "--to", "all.jsonl")
    again = project.json("grade", spec, "all.jsonl", "data.where=rollout == 2")
    assert again["per_rollout"] == summary["per_rollout"][1:]


def test_no_cell_of_a_csv_export_is_a_formula(project):
    texts = ["=1+1", "+A1", "-2+3", "@SUM(1)", "\t=1", " =1", 'a";=1;"\n=2', "-5"]
    project.write("spec.yaml", SPEC + "group_by: '=g'\n")
    project.write(
        "mine.jsonl", [{"id": f"={n}", "input": t, "ideal": t, "prediction": t, "=g": t} for n, t in enumerate(texts)]
    )
    summary = project.json("grade", "spec.yaml", "mine.jsonl")
    rows = list(csv.DictReader(io.StringIO(project("export", summary["path"], "--format", "csv").stdout)))
    assert [row["prediction"] for row in rows] == [*(f"'{text}" for text in texts[:6]), *texts[6:]]
    assert not [cell for row in rows for cell in row.values() if cell.strip()[:1] in tuple("=+-@") and cell != "-5"]


@pytest.mark.slow
def test_private_text_needs_reveal(project):
    project.write("spec.yaml", SPEC)
    project.write("mine.jsonl", [iter_row("hidden question", "hidden ideal", "hidden reply")])
    path = project.json("grade", "spec.yaml", "mine.jsonl", "data.private=true")["path"]
    for arguments in (["export", path], ["export", path, "--format", "csv"], ["show", path, "--id", "0"]):
        assert "hidden" not in project(*arguments).stdout
    assert "--reveal" in project("export", path, "--format", "iter", "--to", "out", code=2).stderr
    for form, message in (("jsonl", "without --reveal"), ("csv", "only a jsonl one")):
        project("export", path, "--to", f"all.{form}")
        assert message in project("grade", "spec.yaml", f"all.{form}", code=2).stderr
    assert "hidden question" in project("export", path, "--reveal").stdout


@needs_shared
@pytest.mark.parametrize(
    ("name", "right"),
    [("6b_finetuning", 286), ("6b_verification", 515), ("175b_finetuning", 458), ("175b_verification", 742)],
)
@pytest.mark.slow
def test_gsm8k_gives_the_published_counts(project, name, right):
    folder = SHARED / "gsm8k"
    fields = [f"data={folder / 'test.jsonl'}", f"data.fields.prediction={name}.solution"]
    summary = project.json("grade", "gsm8k", folder / "example_model_solutions.jsonl", *fields)
    assert (summary["model"], summary["metrics"]["accuracy"]) == (name, pytest.approx(right / 1319))


@needs_shared
@pytest.mark.slow
def test_nq301_gives_the_published_counts_and_fuzzy_agrees_with_the_annotators(project):
    project.write("spec.yaml", SPEC)
    command = ["grade", "spec.yaml", SHARED / "nq301/judged.jsonl"]
    rules = [
        ["template=match"],
        ["template=includes"],
        ["template=includes", "grading.ignore_case=true"],
        ["template=fuzzy"],
    ]
    summaries = [project.json(*command, "grading.compat=openai-evals", *rule) for rule in rules]
    assert [round(summary["metrics"]["accuracy"] * 1490) for summary in summaries] == [253, 363, 469, 560]
    assert summaries[-1]["metrics"]["f1"] == pytest.approx(0.34897, abs=1e-5)
    people = [json.loads(line)["human"] for line in command[-1].read_bytes().splitlines()]
    ours = [row["correct"] for row in project.rows(project.json(*command, "template=fuzzy"))]
    assert sum(a == b for a, b in zip(people, ours, strict=True)) / 1490 >= 0.775


@pytest.mark.slow
def test_rows_that_only_their_system_messages_tell_apart(project):
    def rows(order):
        chats = [[{"role": "system", "content": f"Passage {n}"}, {"role": "user", "content": "True?"}] for n in order]
        return [
            {"input": chat, "ideal": "yes", "prediction": ["no", "yes"][n % 2]}
            for n, chat in zip(order, chats, strict=True)
        ]

    project.write("spec.yaml", SPEC)
    for name, order in (("a", [0, 1, 2, 3]), ("b", [3, 2, 1, 0]), ("c", [4, 5, 6, 7])):
        project.write(f"{name}.jsonl", rows(order))
    assert project.json("grade", "spec.yaml", "a.jsonl", "b.jsonl")["metrics"]["pass@2"] == 0.5
    a, b, c = (project.json("grade", "spec.yaml", f"{name}.jsonl")["path"] for name in "abc")
    assert project.json("compare", a, b)["only_a"] == 0
    project("compare", a, c, code=2)


def test_other_peoples_columns_are_not_read_as_deepresearchs(project):
    shots = [{"role": role, "content": text} for role, text in (("user", "What is 0 plus 0?"), ("assistant", "0"))]
    asked = [*shots, {"role": "user", "content": "What is 3 plus 3?"}, {"role": "assistant", "content": "6"}]
    rows = [
        {"input": "What is 1 plus 1?", "prediction": "so it is 2", "termination": "stop"},
        {"input": "What is 2 plus 2?", "prediction": "[Failed]", "error": "timeout", "termination": "error"},
        {"messages": asked},
    ]
    project.write("mine.jsonl", rows)
    spec = project.spec(sums(5), "template: match\ngrading: {extract: last_number}\n")
    done = project("grade", spec, "mine.jsonl", "--json", code=3)
    assert [row["correct"] for row in exported(project, json.loads(done.stdout))] == [True, None, True]
    assert json.loads(done.stdout)["counts"]["unanswered"] == 2


@pytest.mark.slow
def test_an_export_replaces_only_an_export(project, serve):
    path = project.json("run", project.spec(sums(2)), *model(serve(add)))["path"]
    for target in ("data.jsonl", f"{path}/../answers.jsonl", f"{path}/samples.jsonl"):
        assert "the file exists" in project("export", path, "--to", target, code=2).stderr
    for target in ("all.jsonl", "all.jsonl", "all.csv", "all.csv"):
        project("export", path, "--to", target)
    project.write("out/iter2.jsonl", "")
    assert "another export" in project("export", path, "--format", "iter", "--to", "out", code=2).stderr


def test_a_row_with_an_error_is_an_error_whatever_its_text(project):
    endings = [("ERROR: 429", "rate limit"), ("[Failed]", None), ("x", "slow"), ("Error: 404", None), ("x", "None")]
    rows = [{"question": str(n), "answer": "x", "prediction": p, "error": e} for n, (p, e) in enumerate(endings)]
    rows.append(iter_row("ended", "x", "x") | {"error": "the stream broke"})
    done = project("grade", project.write("spec.yaml", SPEC), project.write("a.jsonl", rows), "--json", code=3)
    assert [row["correct"] for row in exported(project, json.loads(done.stdout))] == [
        None,
        None,
        None,
        False,
        True,
        None,
    ]


@pytest.mark.parametrize(
    "row", [{"prediction": ["x"]}, {"prediction": {"content": "x"}}, {"prediction": "x", "answer": [{"text": "x"}]}]
)
def test_a_text_rule_is_not_applied_to_structures(project, row):
    rows = project.write("a.jsonl", [{"question": "q", "answer": "x"} | row])
    assert "needs a path into it" in refusal(project, project.write("spec.yaml", SPEC), recorded=[rows])


def test_named_data_gives_its_columns_and_its_missing_questions(project):
    project.write("all.jsonl", [{"question": name, "answer": "x", "Level": name.upper()} for name in "abc"])
    project.write("iter1.jsonl", [iter_row(name, "x", "x") for name in "ba"])
    spec = project.write("spec.yaml", SPEC)
    done = project("grade", spec, "iter1.jsonl", "data=all.jsonl", "group_by=Level", "--json", code=3)
    assert list(json.loads(done.stdout)["groups"]["Level"]) == ["A", "B"]
    assert json.loads(done.stdout)["counts"]["unanswered"] == 1

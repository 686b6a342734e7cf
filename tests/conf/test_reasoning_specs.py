"""The shipped mmmu-pro and bbh."""

import pyarrow
import pytest
from files import parquet
from hub import serve_hub
from in_process import exported
from project import needs_shared, shared_rows, some_and_all

import evalspec
from evalspec.compiler import compile_spec


@needs_shared
@some_and_all(20)
@pytest.mark.parametrize(
    ("spec", "file", "flag", "disputed"),
    [
        ("mmmu-pro", "mmmu-pro/gpt4o_cot.jsonl", "published", {"test_Physics_16", "test_Chemistry_362"}),
        ("bbh", "bbh/codex_cot.jsonl", "correct", set()),
    ],
)
def test_published_replies_get_their_authors_flags(project, spec, file, flag, disputed, step):
    project.write("replies.jsonl", rows := shared_rows(file)[::step])
    summary = project.json("grade", spec, "replies.jsonl", "data=replies.jsonl")
    ours = {row["id"]: row["correct"] for row in exported(project, summary)}
    assert {row["id"] for row in rows if row[flag] != ours[row["id"]]} == disputed & ours.keys()


def test_bbh_reads_a_chat_models_ways_of_ending():
    cases = [
        ("So the answer is **(B)**.", "(B)", True),
        ("**So the answer is B.**", "(B)", True),
        ("So the answer is (B) the mill.", "(B)", True),
        ("So the answer is (B) or (C).", "(B)", False),
        ("The answer is (B). No, wait.\nSo the answer is (C).", "(B)", False),
        ("So the answer is: yes", "Yes", True),
        ("So the answer is invalid.", "valid", False),
        ("So the answer is `] )`.", "] )", True),
        ("So the answer is ].", "] )", False),
        ("So the answer is -12.", "12", False),
    ]
    with evalspec.grader("bbh") as grader:
        grades = grader.grade([reply for reply, _, _ in cases], [{"target": target} for _, target, _ in cases])
    assert [grade.correct for grade in grades] == [is_right for _, _, is_right in cases]


def test_bbh_takes_each_task_from_its_folder_on_the_hub(monkeypatch, tmp_path):
    with serve_hub(monkeypatch, tmp_path) as hub:
        for task in ("dates", "sums"):
            table = pyarrow.table({"input": [f"Of {task}?"], "target": ["(A)"]})
            hub.add("lukaemon/bbh", f"{task}/test-00000-of-00001.parquet", parquet(table))
        samples = compile_spec("bbh", ["model=embedded"], dry=True).samples
    assert {sample.groups["task"] for sample in samples} == {"dates", "sums"}


def test_mmmu_pro_takes_its_images_from_the_hub(monkeypatch, tmp_path):
    row = {"id": "1", "subject": "S", "question": "<image 2>?", "options": "['<image 1>', 'b']", "answer": "B"}
    row |= {f"image_{n}": {"bytes": b"\x89PNG" * n, "path": "a.png"} if n < 3 else None for n in range(1, 8)}
    with serve_hub(monkeypatch, tmp_path) as hub:
        content = parquet(pyarrow.Table.from_pylist([row]))
        hub.add("MMMU/MMMU_Pro", "standard (10 options)/test/0000.parquet", content, "refs/convert/parquet")
        [sample] = compile_spec("mmmu-pro", ["model=m", f"model.base_url={hub.url}/v1"], dry=True).samples
    assert list(sample.images) == [1, 2]


@pytest.mark.slow
@pytest.mark.embedded
@pytest.mark.parametrize("name", ["mmmu-pro", "bbh"])
def test_the_demo_runs_to_the_end(project, name):
    summary = project.json("run", name)
    assert (summary["demo"], summary["status"]) == (True, "complete")


@pytest.mark.parametrize("name", ["mmmu-pro", "bbh"])
def test_the_demo_needs_only_bundled_rows_and_the_embedded_model(name):
    plan = compile_spec(name, dry=True)
    assert plan.spec.demo and plan.samples and plan.settings.model.name.startswith("local:")


def test_mmmu_pro_reads_a_list_inside_a_list(project):
    data = project.write(
        "data.jsonl", [{"id": "1", "subject": "S", "question": "Q", "options": "[['a', 'b']]", "answer": "B"}]
    )
    assert compile_spec("mmmu-pro", [f"data={data}"], dry=True).samples[0].field("choices") == ["a", "b"]

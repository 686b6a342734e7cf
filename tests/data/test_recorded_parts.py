"""Recorded answers that are a part of the data, their model's name and their turns."""

import shutil
from pathlib import Path

import pytest
from project import compare_sections, model, sums

from evalspec.compiler import compile_spec
from evalspec.data.recorded.chats import has_further_turns, through_examples, through_question
from evalspec.data.recorded.names import author_of
from evalspec.store.folder import folder_name
from evalspec.support.errors import EvalspecError
from evalspec.support.jsonio import digest

DATA = [row | {"level": "easy" if n < 10 else "hard", "topic": n // 2} for n, row in enumerate(sums(100))]
NO_DATA = "template: match\ndata: absent.jsonl\n"


def answers(rows):
    return [{"input": row["input"], "ideal": row["ideal"], "prediction": row["ideal"]} for row in rows]


def chat(*texts):
    return [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(texts)]


@pytest.fixture
def planned(project, monkeypatch):
    monkeypatch.chdir(project.path)
    project.spec(DATA)

    def plan(rows, *overrides, name="a.jsonl"):
        return compile_spec("spec.yaml", overrides, [str(project.write(name, rows))])

    return plan


def test_ten_answers_to_a_hundred_questions_are_incomplete(project):
    summary = project.json("grade", project.spec(DATA), project.write("a.jsonl", answers(DATA[:10])), code=3)
    assert (summary["counts"]["unanswered"], summary["bounds"]) == (90, pytest.approx([0.1, 1]))


def test_one_split_file_of_four_is_incomplete_without_any_data(project):
    file = project.write("iter1_split2of4.jsonl", answers(DATA[:10]))
    assert project.json("grade", project.write("spec.yaml", NO_DATA), file, code=3)["counts"]["unanswered"] == 30


@pytest.mark.parametrize(
    ("name", "overrides", "unanswered"),
    [
        ("a.jsonl", ["limit=10"], 0),
        ("a.jsonl", ["limit=15"], 5),
        ("a.jsonl", ["data.where=level == 'easy'"], 0),
        ("a.jsonl", ["data.where=_row < 20"], 10),
        ("iter1_split1of4.jsonl", [], 90),
        ("iter1_split1of4.jsonl", ["limit=10"], 0),
    ],
)
def test_limit_and_where_say_which_part_is_meant(planned, name, overrides, unanswered):
    assert planned(answers(DATA[:10]), *overrides, name=name).blank.counts.unanswered == unanswered


def test_answers_to_other_data_lack_nothing(planned):
    rows = [{"id": 0, "input": "Nothing plus nothing?", "ideal": "0", "prediction": "0"}]
    assert planned(rows).blank.counts.unanswered == 0


def test_a_question_that_the_data_repeats_with_another_ideal_is_answered(planned, project):
    rows = [{"input": "Which is true?", "ideal": letter} for letter in "AB"] + sums(1)
    project.spec(rows)
    assert planned(answers(rows)).blank.counts.unanswered == 0


def test_where_applies_by_the_data_if_the_file_lacks_its_column(project):
    project.write("data.jsonl", DATA)
    spec = project.write("spec.yaml", "template: match\ndata: {path: data.jsonl, where: level == 'easy'}\n")
    rows = answers(DATA[:10]) + [row | {"prediction": "no"} for row in answers(DATA[10:])]
    summary = project.json("grade", spec, project.write("a.jsonl", rows))
    assert (summary["counts"]["samples"], summary["metrics"]["accuracy"]) == (10, 1)


@pytest.mark.parametrize("key", ["where: level == 'easy'", "fields: {cluster: _row}"])
def test_a_column_that_neither_the_file_nor_the_data_gives_is_refused(planned, project, key):
    project.write("spec.yaml", f"template: match\ndata: {{path: absent.jsonl, {key}}}\n")
    with pytest.raises(EvalspecError, match="=null"):
        planned(answers(DATA[:2]))


def test_clusters_come_from_the_data(planned):
    plan = planned(answers(DATA[5:1:-1]), "data.fields.cluster=topic")
    assert sorted(question.cluster for question in plan.questions) == ["1", "1", "2", "2"]


def test_a_column_called_error_that_the_spec_reads_is_no_failure(planned):
    plan = planned([{"error": "KeyError: 1", "ideal": "a", "prediction": "a"}], "data.fields.input=error")
    assert [answer.error for answer in plan.solver.given()] == [None]


@pytest.mark.parametrize(
    ("file", "column", "name"),
    [
        ("llama-3.1-8b.jsonl", "", "llama-3.1-8b"),
        ("Qwen2.5-7B.Q4.jsonl.gz", "", "Qwen2.5-7B.Q4"),
        ("gpt-4.1_split1of2.jsonl", "", "gpt-4.1"),
        ("iterative-dpo.csv", "reply", "iterative-dpo"),
        ("m_sglang/gaia/iter1_split1of2.jsonl", "", "m"),
        ("all.csv", "llama-3.1-8b", "llama-3.1-8b"),
        ("all.jsonl", "gpt-4.1.solution", "gpt-4.1"),
    ],
)
def test_a_model_keeps_its_whole_name(file, column, name):
    assert author_of(Path(file), column) == name


def test_a_judge_is_not_paid_again_for_answers_that_were_filed_under_a_part_of_their_name(project, serve):
    judge = serve(compare_sections)
    project.write("llama-3.1-8b.jsonl", answers(DATA[:2]))
    command = [
        "grade",
        project.spec(DATA[:2], "template: judge"),
        "llama-3.1-8b.jsonl",
        *model(judge, "j", "judge.model"),
    ]
    folder = (project.path / project.json(*command)["path"]).parent
    shutil.move(folder, folder.with_name(folder_name("llama-3", digest("llama-3"))))
    paid = len(judge.requests)
    assert (project.json(*command)["model"], len(judge.requests)) == ("llama-3.1-8b", paid)


def test_a_conversations_middle_turns_reach_the_judge_and_the_statistics(project, serve):
    judge = serve(lambda request: "Verdict: Correct")
    rows = [
        {"question": "A city?", "answer": "Lima", "messages": chat("A city?", "Oslo", "In Peru.", "Lima")},
        {"answer": "Rome", "messages": chat("A town?", "Bern", "In Italy.", "Rome")},
    ]
    spec = project.write("spec.yaml", "template: judge\ndata: absent.jsonl\n")
    summary = project.json("grade", spec, project.write("a.jsonl", rows), *model(judge, "j", "judge.model"))
    shown = "".join(request.last for request in judge.requests)
    assert [shown.count(text) for text in ("Oslo", "In Peru.", "Bern", "In Italy.")] == [1] * 4
    assert summary["behavior"]["turns"] == 2


def test_an_agents_turns_survive_an_export(project, serve):
    endpoint = serve(lambda request: "<answer>0</answer>" if len(request.body["messages"]) > 7 else "Let me think.")
    text = "template: match\nfew_shot: 1\nagent: {protocol: tags, no_answer: ask_again, tools: [read_file]}\n"
    spec = project.spec(sums(2), text)
    run = project.json("run", spec, *model(endpoint))
    project("export", run["path"], "--format", "iter", "--to", "out")
    assert project.json("grade", spec, "out/iter1.jsonl")["behavior"]["turns"] == run["behavior"]["turns"] == 3


@pytest.mark.parametrize(
    ("messages", "question", "length"),
    [
        (chat("Q", "a", "Sure?"), "Q", 1),
        (chat("Q", "a", "Q"), "Q", 1),
        (chat("11+1", "12", "1+1"), "1+1", 3),
        (chat("Solve: 11+1", "12", "Solve: 1+1", "3", "Sure?"), "1+1", 3),
        (chat("Hi", "Hello", "Q", "a", "Sure?"), chat("Hi", "Hello", "Q"), 3),
        (chat("Q", "a", "Sure?"), "Other", None),
    ],
)
def test_the_prompt_ends_with_the_question(messages, question, length):
    assert through_question(messages, question) == length


def test_turns_that_all_rows_share_are_examples():
    assert through_examples([chat("0+0", "0", "1+1"), chat("0+0", "0", "2+2", "5", "Sure?")]) == [3, 3]


@pytest.mark.parametrize(
    ("reply", "then", "is_turn"),
    [
        ("Oslo", "In Peru.", True),
        ("<tool_call>{}</tool_call>", "<tool_response>x</tool_response>", False),
        ("Hm.", "Call a tool between <tool_call> and </tool_call>.", False),
    ],
)
def test_an_agents_loop_is_no_user(reply, then, is_turn):
    assert has_further_turns(chat("Q", reply, then, "Lima")[1:]) is is_turn


@pytest.mark.parametrize(
    ("more", "is_cut_off"),
    [
        ({"finish_reason": "length"}, True),
        ({"Stop_Reason": "max_tokens"}, True),
        ({"termination": "length"}, True),
        ({"finish_reason": "stop", "stop_reason": None}, False),
    ],
)
def test_a_recorded_reply_that_was_cut_off_counts_only_for_what_it_stated(project, more, is_cut_off):
    spec = project.spec(sums(1), "template: match\ngrading: {extract: number}\n")
    file = project.write("a.jsonl", [{"id": 0, "prediction": "Perhaps it is 5, or could it be 0"} | more])
    summary = project.json("grade", spec, file)
    assert (summary["counts"]["truncated"], summary["metrics"]["accuracy"]) == (is_cut_off, not is_cut_off)


def test_a_judge_is_not_paid_again_for_an_answer_that_turns_out_to_be_cut_off(project, serve):
    judge = serve(lambda request: "Verdict: correct")
    command = ["grade", project.spec(sums(1), "template: judge\n"), "a.jsonl", *model(judge, key="judge.model")]
    project.write("a.jsonl", [{"id": 0, "prediction": "Answer: 0"}])
    project(*command)
    asked = len(judge.requests)
    project.write("a.jsonl", [{"id": 0, "prediction": "Answer: 0", "finish_reason": "length"}])
    summary = project.json(*command)
    assert (summary["counts"]["truncated"], summary["counts"]["graded"], len(judge.requests)) == (1, 1, asked)


def test_the_models_own_answer_is_not_taken_for_the_ideal(planned, project):
    rows = [{"id": 1, "prediction": "3, I think", "answer": "3"}]
    with pytest.raises(EvalspecError, match=r'a.jsonl:1: the row has an ideal of its own.* the id "1"'):
        planned(rows)
    assert planned([rows[0] | {"answer": 2.0}], "limit=1").samples[0].ideals[0] == "2"
    project.spec([{"input": "One plus one?", "answer": "2", "id": 1}])
    assert planned(rows, "data.fields.ideal=answer").samples[0].ideal == "3"

"""The choice template, when the model writes a letter."""

import re
from collections import Counter
from string import ascii_uppercase

import pytest
from endpoint import chat
from project import SHARED, model, needs_shared

from evalspec.compiler import compile_spec
from evalspec.support.errors import EvalspecError

SPEC = "template: choice\ndata: {path: data.jsonl, fields: {choices: options}}\n"
PETS = ["cat", "dog", "eel"]


def write(project, rows, text=""):
    project.write("data.jsonl", rows)
    return str(project.write("spec.yaml", SPEC + text))


def row(ideal="B", options=PETS, question="Which barks?"):
    return {"input": question, "options": options, "ideal": ideal}


def letter_of(option, request):
    return re.search(rf"^(\w)\. {option}$", request.last, re.MULTILINE)[1]


def problems(project, rows, text=""):
    with pytest.raises(EvalspecError) as caught:
        compile_spec(write(project, rows, text), dry=True)
    return caught.value.problems


def test_options_follow_the_input_and_only_their_letters_can_be_chosen(project, serve):
    many = [f"pet {n}" for n in range(26)]
    replies = {"1": "Answer: B", "2": "B, which is rich in vitamin D", "3": "Answer: D", "4": "The answer is (X)."}
    rows = [row("B", [*PETS, "", None], "1"), row("b", question="2"), row(question="3"), row("X", many, "4")]
    server = serve(lambda request: replies[request.last[0]])
    summary = project.json("run", write(project, rows), *model(server))
    assert "1\n\nA. cat\nB. dog\nC. eel" in [request.last for request in server.requests]
    graded = [(each["extracted"], each["correct"]) for each in project.rows(summary)]
    assert graded == [("B", True), ("B", True), ("", False), ("X", True)]
    assert summary["counts"]["no_answer"] == 1


@pytest.mark.parametrize(
    ("key", "options", "ideals"),
    [
        ("letter", PETS, ["(B)", "b)", "B."]),
        ("letter", {"B": "dog", "A": "cat"}, ["B"]),
        ("text", ["A. cat", "B. dog"], ["B. dog", "dog"]),
        ("index", PETS, [1, "1", 1.0, [0, 1]]),
        ("text", ["B", " dog\n", "A"], ["dog", ["A", "dog"]]),
        ("text", [2, 0, 1], [0, "0"]),
    ],
)
@pytest.mark.slow
def test_the_key_says_what_the_ideal_is(project, key, options, ideals):
    rows = [
        row(ideal, options, f"Q{n}{said}") | {"prediction": said} for n, ideal in enumerate(ideals) for said in "BD"
    ]
    summary = project.json("grade", write(project, rows, f"choice: {{key: {key}}}"), "data.jsonl")
    assert [each["correct"] for each in project.rows(summary)] == [True, False] * len(ideals)


@pytest.mark.parametrize(
    ("bad", "settings", "cause"),
    [
        (row("D"), "", '"D" is not one of A to C'),
        (row(1), "", '"1" is not one of A to C'),
        (row(None), "", "the ideal is null"),
        (row([]), "", "the ideal is a list"),
        (row(3), "key: index", '"3" is not one of 0 to 2'),
        (row(-1), "key: index", '"-1" is not one of 0 to 2'),
        (row(True), "key: index", '"true" is not one of 0 to 2'),
        (row("Dog"), "key: text", "is not the text of an option"),
        (row(options="cat, dog"), "", "text, not a list"),
        (row(options={"text": PETS}), "", "an object, not a list"),
        (row(options=["cat", None, "eel"]), "", "option 2 is null"),
        (row(options=["cat", " ", "eel"]), "", "option 2 is empty"),
        (row("A", ["cat"]), "", "2 to 26 options, and this one has 1"),
        (row(options=["cat"] * 27), "", "2 to 26 options, and this one has 27"),
        (row(options=["cat"] * 1001), "scoring: logprob", "2 to 1,000 options, and this one has 1,001"),
        (row(question=[{"role": "user", "content": "Which?"}]), "scoring: logprob", "the input is a chat"),
        ({"input": "Which?", "ideal": "A"}, "", 'no column "options"'),
    ],
)
def test_a_bad_row_is_reported_with_its_line(project, bad, settings, cause):
    good = row({"key: index": 0, "key: text": "cat"}.get(settings, "A"))
    [problem] = problems(project, [good, bad, good], f"choice: {{{settings}}}")
    assert "data.jsonl:2:" in problem and cause in problem


@pytest.mark.parametrize(
    ("text", "key"),
    [
        ("choice: {continuation: input}", "choice.continuation"),
        ("choice: {scoring: logprob, shuffle: true}", "choice.shuffle"),
        ("choice: {scoring: logprob}\nrollouts: 2", "rollouts"),
        ("choice: {scoring: logprob}\nagent: {tools: [visit]}", "agent"),
    ],
)
def test_settings_that_have_no_meaning_together_are_refused(project, text, key):
    [problem] = problems(project, [row()], text)
    assert re.search(r"spec\.yaml:\d", problem) and key in problem


def test_each_rollout_has_its_own_order_and_votes_go_to_the_option(project, serve):
    asked = Counter()

    def reply(request):
        """Right on three rollouts of five, and else wrong, each time by another letter."""
        asked[question := request.last.splitlines()[0]] += 1
        return letter_of("pet 0" if asked[question] <= 3 else "pet 1", request)

    server = serve(reply)
    rows = [row("A", [f"pet {n}" for n in range(8)], f"Q{number}") for number in range(20)]
    command = ["run", write(project, rows, "choice: {shuffle: true}\nrollouts: 5"), *model(server)]
    summary = project.json(*command)
    assert (summary["metrics"]["accuracy"], summary["metrics"]["majority@5"]) == (pytest.approx(0.6), 1)
    assert len({request.last for request in server.requests}) == 100
    assert {letter_of("pet 0", request) for request in server.requests} == set(ascii_uppercase[:8])

    assert project.json(*command, "rollouts=6")["counts"]["reused"] == 100
    assert len(server.requests) == 120
    first, other = (compile_spec(command[1], [f"seed={seed}"], dry=True) for seed in (1, 2))
    assert not {first.prompt(n).messages[0]["content"] for n in range(20)} & {
        other.prompt(n).messages[0]["content"] for n in range(20)
    }


def test_recorded_answers_cannot_be_shuffled_or_scored(project):
    spec = write(project, [row() | {"prediction": "B"}])
    for setting, cause in [("choice.shuffle=true", "order"), ("choice.scoring=logprob", "log-probability")]:
        with pytest.raises(EvalspecError, match=f"recorded answers.*{cause}|{cause}.*recorded answers"):
            compile_spec(spec, [setting], [str(project.path / "data.jsonl")])


def test_an_example_shows_its_options_and_the_letter_or_its_own_solution(project):
    project.write("shots.jsonl", [row(1, ["hen", "cow"], "Which?") | {"why": "It moos, so B."}])
    spec = write(project, [row(1, question="Which?")], "choice: {key: index}\nfew_shot: {count: 1, data: shots.jsonl}")

    def prompt(*overrides):
        return [message["content"] for message in compile_spec(spec, overrides, dry=True).prompt(0).messages]

    assert prompt() == ["Which?\n\nA. hen\nB. cow", "B", "Which?\n\nA. cat\nB. dog\nC. eel"]
    assert prompt("few_shot.fields.ideal=why")[1] == "It moos, so B."
    assert prompt("few_shot.format=plain") == [
        "Which?\n\nA. hen\nB. cow\nAnswer: B\n\nWhich?\n\nA. cat\nB. dog\nC. eel\nAnswer:"
    ]
    shuffled = [prompt("choice.shuffle=true", f"seed={seed}") for seed in range(8)]
    assert all(f"{letter}. cow" in asked for asked, letter, _ in shuffled)
    assert {letter for _, letter, _ in shuffled} == {"A", "B"}


def test_one_key_for_ten_rows_is_refused_until_shuffle_is_set(project, serve):
    server = serve(lambda request: "B")
    spec = write(project, [row(question=f"Q{n}") | {"prediction": "B"} for n in range(10)])
    stderr = project("run", spec, *model(server), code=2).stderr
    assert "option B is right in every row" in stderr and "choice.shuffle=true" in stderr and not server.requests
    for setting in (
        "choice.shuffle=true",
        "choice.shuffle=false",
        "choice.scoring=logprob",
        "data.where=input != 'Q0'",
    ):
        assert compile_spec(spec, [setting], dry=True).samples
    assert compile_spec(spec, [], [str(project.path / "data.jsonl")]).samples


def test_one_key_is_refused_if_shuffling_would_not_move_it(project):
    rows = [row("A", [*PETS, "None of the above"], f"Q{n}") for n in range(10)]
    [problem] = problems(project, rows, "choice: {shuffle: true}")
    assert "cannot be shuffled" in problem


def test_options_that_refer_to_others_keep_their_order(project, serve):
    lists = {"1": [*PETS, "Both A and B"], "2": [*PETS, "All of the above"], "3": [*PETS, "Vitamins A and B"]}
    server = serve(lambda request: "D")
    rows = [row("D", options, question) for question, options in lists.items()]
    summary = project.json("run", write(project, rows, "choice: {shuffle: true}\nrollouts: 4"), *model(server))
    assert [len({each.last for each in server.requests if each.last[0] == n}) > 1 for n in lists] == [
        False,
        False,
        True,
    ]
    assert [each["correct"] for each in project.rows(summary) if each["input"] != "3"] == [True] * 8


def test_an_options_text_is_read_in_the_order_that_was_shown(project, serve):
    spec = write(project, [row()], "choice: {shuffle: true}\nrollouts: 6")
    assert project.json("run", spec, *model(serve(lambda request: "Answer: dog")))["metrics"]["accuracy"] == 1


@pytest.mark.parametrize("form", ["{}. {}", "({}){}", "{}) {}"])
def test_the_datas_own_letters_are_not_shuffled_with_the_options(project, serve, form):
    lettered = list(map(form.format, "ABC", PETS))
    server = serve(lambda request: letter_of("dog", request))
    spec = write(project, [row(options=lettered)], "choice: {shuffle: true}\nrollouts: 6")
    assert project.json("run", spec, *model(server))["metrics"]["accuracy"] == 1
    assert len({letter_of("dog", request) for request in server.requests}) > 1


def test_an_options_text_is_read_without_the_datas_own_letter(project, serve):
    server = serve(lambda request: "It's the dog.")
    spec = write(project, [row(options=["A. cat", "B. dog"]), row(options=["E. coli", "B. dog"])])
    assert [each["correct"] for each in project.rows(project.json("run", spec, *model(server)))] == [True, False]


def test_a_cut_off_reply_counts_only_for_what_it_stated(project, serve):
    replies = {
        "1": "B",
        "2": "The answer is B, since",
        "3": "It might be A, or could it be B",
        "4": "Then B barks, and",
    }
    server = serve(lambda request: chat(replies[request.last[0]], "length"))
    spec = write(project, [row(question=question) for question in replies], "sampling: {max_tokens: 1}")
    assert [each["correct"] for each in project.rows(project.json("run", spec, *model(server)))] == [1, 1, 0, 0]


@needs_shared
@pytest.mark.parametrize(("name", "fewest"), [("gemini-1.5-pro-002", 418), ("Meta-Llama-3-70B", 100)])
def test_real_replies_to_mmlu_pro(project, name, fewest):
    summary = project.json("grade", "mmlu-pro", SHARED / "mmlu-pro" / f"{name}.jsonl")
    assert summary["status"] == "complete"
    assert round(summary["metrics"]["accuracy"] * summary["counts"]["graded"]) >= fewest


def test_a_tables_blank_last_cell_is_not_scored_as_an_option(project):
    project.write("data.csv", "input,a,b,c,ideal\nWhich?,cat,dog,,B\n")
    text = "template: choice\nchoice: {scoring: logprob}\ndata: {path: data.csv, fields: {choices: '{{ [a, b, c] }}'}}"
    plan = compile_spec(project.write("spec.yaml", text), dry=True)
    assert [said["content"] for said in plan.prompt(0, 0).messages] == ["Which?", " cat", " dog"]

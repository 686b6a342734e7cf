"""Runs that are scored by log-probability: choice with scoring: logprob, likelihood, and their shipped specs."""

import json
import math
import re

import pytest
from endpoint import error
from project import SHARED, model, needs_shared
from pytest import approx
from scorer import Scorer

from evalspec.compiler import compile_spec
from evalspec.support import limits

CHOICE = """\
template: choice
data: {path: data.jsonl, fields: {choices: options}}
choice: {key: index, scoring: logprob}
"""
ROWS = [{"input": f"Q{n}: ", "options": ["red", " deep blue ", "", f"no {n}"], "ideal": n % 4} for n in range(12)]
SHIPPED = {"arc_challenge": "arc-challenge", "winogrande": "winogrande", "lambada": "lambada"}


def write(project, rows, text=CHOICE):
    project.write("data.jsonl", rows)
    return str(project.write("spec.yaml", text))


def lines(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def pairs(spec, *overrides):
    """Each row's contexts and continuations, in the order of the data."""
    plan, found = compile_spec(spec, overrides, dry=True), {}
    for position, sample in enumerate(plan.samples):
        for message in plan.prompt(position).messages:
            if message["role"] == "context":
                context = message["content"]
            else:
                found.setdefault(sample.index, []).append([context, message["content"]])
    return [found[index] for index in sorted(found)]


@pytest.mark.parametrize("kind", ["vllm", "llama_cpp"])
@pytest.mark.slow
def test_each_options_value_is_stored_and_exported(project, serve, kind):
    scorer = Scorer()
    server = serve(getattr(scorer, kind))
    command = ["run", write(project, ROWS), *model(server)]
    summary = project.json(*command)
    for row, exported in zip(ROWS, project.rows(summary), strict=True):
        values = [scorer.expected(row["input"], f" {option}")[0] for option in row["options"]]
        assert exported["logprobs"] == values
        assert exported["correct"] == (values.index(max(values)) == row["ideal"])
    paid = [request for request in server.requests if request.path == "/v1/completions"]
    assert summary["usage"]["model"]["requests"] == len(paid) == 2 + len(ROWS) * {"vllm": 1, "llama_cpp": 4}[kind]
    assert {request.body["model"] for request in server.requests} == {"m"}

    asked = len(server.requests)
    again = project.json(*command, "choice.normalize=chars", "model.api=completions")
    assert again["metrics"]["accuracy"] == summary["metrics"]["acc_norm"]
    assert len(server.requests) == asked


def test_the_three_metrics_divide_by_nothing_by_characters_and_by_bytes(project, serve):
    values = {" a": -3, " bbbb": -4, " ": -2.5, "北": -2.5}  # " 北" is two tokens, one character and three bytes
    server = serve(Scorer(lambda before, token: values.get(token, -1)).vllm)
    rows = [
        {"input": "One:", "options": ["a", "bbbb"], "ideal": 0},
        {"input": "Two:", "options": ["bbbb", "a"], "ideal": 0},
        {"input": "Three:", "options": ["bbbb", "", "a"], "ideal": 0},
        {"input": "Four:", "options": ["a", "北"], "ideal": 1},
        {"input": "Five:", "options": ["a", "a"], "ideal": 1},
    ]
    summary = project.json("run", write(project, rows), *model(server), "choice.normalize=bytes")
    names = ["acc", "acc_norm", "acc_bytes", "accuracy"]
    assert [summary["metrics"][name] for name in names] == [0.2, 0.4, 0.6, 0.6]
    assert all(summary["intervals"][name] for name in names)


@pytest.mark.slow
def test_likelihood_is_right_if_every_token_is_greedy(project, serve):
    server = serve(Scorer(lambda before, token: -3 if token == " dog" else -0.5).vllm)
    rows = [{"input": "The", "ideal": " cat sat"}, {"input": "The", "ideal": " dog sat"}, {"input": "A ", "ideal": 7}]
    summary = project.json("run", write(project, rows, "template: likelihood\ndata: data.jsonl\n"), *model(server))
    exported = [(row["correct"], row["logprobs"]) for row in project.rows(summary)]
    assert exported == [(True, [-1]), (False, [-3.5]), (True, [-1])]
    assert "has no chats" in project("export", summary["path"], "--format", "chat", code=2).stderr
    low, high = summary["intervals"]["perplexity"]
    assert (
        low < summary["metrics"]["perplexity"] == approx(math.exp(5.5 / 3)) and summary["metrics"]["perplexity"] < high
    )


def test_a_tie_with_a_wrong_option_is_right_only_under_compat(project, serve):
    server = serve(Scorer(lambda before, token: {" a": -2, " b": -2}.get(token, -5)).vllm)
    ideals = [0, 1, [0, 1]]
    rows = [{"input": f"Q{n}:", "options": ["a", "b", "c"], "ideal": ideal} for n, ideal in enumerate(ideals)]
    command = ["run", write(project, rows), *model(server)]
    assert [row["correct"] for row in project.rows(project.json(*command))] == [False, False, True]
    assert project.json(*command, "grading.compat=lm-eval")["metrics"]["acc_norm"] == approx(2 / 3)


@pytest.mark.parametrize("kind", ["vllm", "llama_cpp"])
def test_a_server_that_returns_a_constant_stops_the_run_and_leaves_no_answer(project, serve, kind):
    scorer = Scorer(lambda before, token: -0.5)
    command = ["run", write(project, ROWS), *model(serve(getattr(scorer, kind)))]
    assert "the same value for every token" in project(*command, code=2).stderr
    assert not any(path.read_text() for name in ("answers", "turns") for path in project.path.rglob(f"{name}.jsonl"))


def test_many_options_after_a_long_context_are_asked_in_several_requests(project, serve):
    scorer, context = Scorer(), "Pick:" + " word" * 2500
    options = [f"no {n}" for n in range(300)]

    def reply(request):
        """As if each token took 100 bytes, and with only the last ones, which keeps this quick."""
        prompts = request.body["prompt"]
        if len(prompts) * 2500 * 100 > limits.REPLY_BYTES:
            return error(400, "too large")
        ends = prompts if isinstance(prompts, str) else [prompt[-25:] for prompt in prompts]
        return scorer.echoing(request.path, request.body | {"prompt": ends})

    spec = write(project, [{"input": context, "options": options, "ideal": 0}])
    [row] = project.rows(project.json("run", spec, *model(serve(reply))))
    assert row["logprobs"] == [scorer.expected("a word", f" {option}")[0] for option in options]


def test_an_ideal_that_would_be_glued_to_its_input_is_refused_unless_the_task_is_imported(project):
    glued = [("The cat", "sat"), ("Answer:", "Paris"), ("Un", "été"), ("It is", "4")]
    apart = [("The", " cat"), ("The ", "cat"), ("北", "京"), ("2+2=", "4"), ("The end", "."), ("f(", "x"), ("3.", "14")]
    rows = [{"input": context, "ideal": ideal} for context, ideal in apart + glued]
    spec = write(project, rows, "template: likelihood\ndata: data.jsonl\n")
    assert re.search(r"data.jsonl:8: .* glued .*\(4 of 11 rows\)", project("validate", spec, code=2).stderr)
    assert compile_spec(spec, ["grading.compat=lm-eval"], dry=True).samples


def test_examples_come_before_each_context_as_running_text(project):
    rows = [{"input": f"Q{n}:", "options": [f"a{n}", f"b{n}"], "ideal": 1, "rest": f"r{n}"} for n in range(2)]
    spec = write(project, rows, CHOICE + "system: Quiz.\nfew_shot: 1\n")
    assert pairs(spec)[0] == [["Quiz.\n\nQ1: b1\n\nQ0:", " a0"], ["Quiz.\n\nQ1: b1\n\nQ0:", " b0"]]
    assert pairs(spec, "choice.continuation=rest", "system=null")[0] == [["b1 r1\n\na0", " r0"], ["b1 r1\n\nb0", " r0"]]
    assert pairs(spec, "choice.delimiter=''", "few_shot=0", "system=null")[0] == [["Q0:", "a0"], ["Q0:", "b0"]]


def only_a_new_token(request):
    logprobs = {"tokens": ["!"], "token_logprobs": [-0.1], "top_logprobs": [{"!": -0.1}]}
    count = 1 if isinstance(request.last, str) else len(request.last)
    return {"choices": [{"index": index, "text": "!", "logprobs": logprobs} for index in range(count)]}


@pytest.mark.parametrize(
    "reply",
    [only_a_new_token, lambda request: error(400, "echo cannot go with logprobs"), lambda request: error(404, "No")],
    ids=["ignores-echo", "refuses-echo", "has-no-completions"],
)
@pytest.mark.slow
def test_a_server_that_cannot_give_them_stops_the_run(project, serve, reply):
    server = serve(reply)
    done = project("run", write(project, ROWS), *model(server), code=2)
    assert "gives no log-probabilities" in done.stderr and "vLLM" in done.stderr
    assert not any("Q" in str(request.last) for request in server.requests)


@pytest.mark.slow
def test_validate_tries_a_base_model_without_its_chat_api(project, serve):
    def echoes(request):
        return Scorer().vllm(request) if "echo" in request.body else only_a_new_token(request)

    able, unable = serve(echoes), serve(only_a_new_token)
    able.answers_pings = unable.answers_pings = False
    command = ["validate", write(project, ROWS), "--live"]
    assert "It gives log-probabilities." in project(*command, *model(able)).stdout
    assert [ping.path for ping in able.pings] == ["/v1/completions"]
    assert "ignores echo" in project(*command, *model(unable), code=2).stderr


@pytest.mark.slow
def test_a_split_character_is_that_samples_error_and_a_stop_repays_nothing(project, serve):
    scorer = Scorer()
    server = serve(scorer.llama_cpp)
    rows = [*ROWS, {"input": "Say:", "options": ["hi", "北"], "ideal": 0}]
    command = ["run", write(project, rows), *model(server)]
    stopped = project.json(*command, "budget.tokens=150", code=3)
    assert stopped["counts"]["pending"]
    summary = project.json(*command, code=3)
    assert (summary["counts"]["graded"], summary["counts"]["errors"]) == (12, 1)
    assert "part of a character" in project.rows(summary)[-1]["error"]
    paid = [request.body for request in server.requests if request.path == "/v1/completions"]
    assert summary["usage"]["model"]["requests"] == len(paid) == 2 * 2 + 4 * 12 + 1  # each run tries the server twice


def test_the_hellaswag_spec_cleans_the_text_of_wikihow():
    context, ending = pairs("hellaswag")[2][0]
    assert context == "Home and Garden: How to water a fern. Feel the soil. Press a finger into the top of the pot."
    assert ending == " If it is dry, add water.. Let the pot drain."


@needs_shared
def test_the_hellaswag_spec_follows_its_published_rule_on_real_rows():
    def clean(text):
        return re.sub(r"\[.*?\]", "", text.strip().replace(" [title]", ". ")).replace("  ", " ")

    path = SHARED / "logprob" / "hellaswag.jsonl"
    for row, sent in zip(lines(path), pairs("hellaswag", f"data={path}"), strict=True):
        context = clean(f"{row['activity_label']}: {row['ctx_a']} {row['ctx_b'].capitalize()}")
        assert sent == [[context, f" {clean(ending)}"] for ending in row["endings"]]


def test_the_classic_mmlu_prompt():
    context, letter = pairs("mmlu-logprob")[2][1]
    assert context.startswith(
        "These are multiple-choice questions on elementary mathematics, each with its answer.\n\n"
    )
    assert context.endswith("D. 20\nAnswer: C\n\nWhat is 2 times 6?\nA. 8\nB. 12\nC. 26\nD. 3\nAnswer:")
    assert letter == " B"


def reference(task):
    return [row for row in lines(SHARED / "logprob" / "reference.jsonl") if row["task"] == task]


@needs_shared
@pytest.mark.parametrize("task", SHIPPED)
def test_shipped_specs_score_the_texts_that_lm_evaluation_harness_scores(task):
    sent = pairs(SHIPPED[task], f"data={SHARED / 'logprob' / task}.jsonl")
    assert sent[:100] == [row["requests"] for row in reference(task)]


def result_by_reference(task, row, known):
    values = known["logprobs"]
    if task == "lambada":
        return [known["greedy"][0]]
    if task == "winogrande":
        return [values.index(max(values)) == int(row["answer"]) - 1]
    by_length = [value / len(text) for value, text in zip(values, row["choices"]["text"], strict=True)]
    return [each.index(max(each)) == row["choices"]["label"].index(row["answerKey"]) for each in (by_length, values)]


@needs_shared
@pytest.mark.embedded
@pytest.mark.parametrize(
    ("tasks", "count", "most_differing"),
    [(["winogrande"], 1, 0), pytest.param(SHIPPED, 100, 3, marks=pytest.mark.slow)],
)
def test_the_embedded_model_agrees_with_lm_evaluation_harness(project, tasks, count, most_differing):
    differing = 0
    for task in tasks:
        rows = lines(SHARED / "logprob" / f"{task}.jsonl")[:count]
        summary = project.json("run", SHIPPED[task], "model=embedded", f"data={project.write('rows.jsonl', rows)}")
        for row, known, exported in zip(rows, reference(task), project.rows(summary), strict=False):
            assert exported["logprobs"] == approx(known["logprobs"], abs=0.1)
            result = [exported["correct"], exported["values"]["acc"]] if "choices" in row else [exported["correct"]]
            differing += result != result_by_reference(task, row, known)
    assert differing <= most_differing

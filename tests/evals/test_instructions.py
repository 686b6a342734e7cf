"""The instructions template, through the real command."""

from endpoint import chat
from project import model, needs_shared, shared_rows, some_and_all
from pytest import approx

TEMPLATE = "template: instructions\n"
COMMA, QUOTED = "punctuation:no_comma", "startend:quotation"


def row(text, *kinds):
    return {"input": text, "instruction_id_list": list(kinds), "kwargs": [{}] * len(kinds)}


def test_the_four_scores(project, serve):
    replies = {"all": '<think>a, b</think>"Hi"', "loose": 'Well, here:\n"Hi"', "half": "Hi", "empty": ""}
    rows = [row("all", QUOTED), row("loose", COMMA, QUOTED), row("half", COMMA, QUOTED), row("empty", COMMA)]
    summary = project.json("run", project.spec(rows, TEMPLATE), *model(serve(lambda request: replies[request.last])))
    scores = {"accuracy": 1 / 4, "prompt_loose": 2 / 4, "instruction_strict": 2 / 6, "instruction_loose": 4 / 6}
    assert {name: summary["metrics"][name] for name in scores} == approx(scores)
    assert all(summary["intervals"][name][0] < value < summary["intervals"][name][1] for name, value in scores.items())
    half = project.rows(summary)[2]
    assert (half["reason"], [part["correct"] for part in half["checks"]]) == (f"not followed: {QUOTED}", [True, False])


def test_a_cut_off_reply_follows_only_what_more_text_could_not_break(project, serve):
    words = "length_constraints:number_words"
    limits = [{"relation": "at least", "num_words": 2}, {"relation": "less than", "num_words": 9}]
    rows = [row("q", "detectable_format:title", COMMA, words, words) | {"kwargs": [{}, {}, *limits]}]
    server = serve(lambda request: chat("<<Rain>> fell on", "length"))
    summary = project.json("run", project.spec(rows, TEMPLATE), *model(server), "sampling.max_tokens=5")
    assert [part["correct"] for part in project.rows(summary)[0]["checks"]] == [True, False, True, False]
    assert summary["metrics"]["instruction_loose"] == 0.5


def test_a_table_may_hold_the_lists_as_json_under_other_names(project):
    project.write(
        "rows.csv", f'input,Kinds,With,prediction\nq,"[""{COMMA}""]",[{{}}],**a**\nr,"[""{COMMA}""]",[{{}}],"a,b"\n'
    )
    project.write("spec.yaml", TEMPLATE + "data: rows.csv\ninstructions: {ids: kinds, arguments: with}\n")
    assert project.json("grade", "spec.yaml", "rows.csv")["metrics"]["accuracy"] == 0.5


def test_bad_rows_are_reported_before_any_request(project, serve):
    server = serve(lambda request: "Hi")
    rows = [row("a", COMMA), row("b", "punctuation:no_commas"), row("c", "keywords:existence"), row("d")]
    stderr = project("run", project.spec(rows, TEMPLATE), *model(server), code=2).stderr
    assert f'data.jsonl:2: the instruction "punctuation:no_commas" is unknown (the nearest is "{COMMA}")' in stderr
    assert "data.jsonl:3: keywords:existence takes keywords" in stderr and "data.jsonl:4: " in stderr
    assert not server.requests


@needs_shared
@some_and_all(8)
def test_gpt4s_replies_get_the_official_flags(project, step):
    rows = [row for row in shared_rows("ifeval/gpt4.jsonl")[::step] if not row["random"]]
    keys = {row["key"] for row in rows}
    asked = project.write("asked.jsonl", [row for row in shared_rows("ifeval/input_data.jsonl") if row["key"] in keys])
    settings = [f"data={asked}", "data.fields.prediction=response"]
    summary = project.json("grade", "ifeval", project.write("rows.jsonl", rows), *settings)
    graded = {row["id"]: row["checks"] for row in project.rows(summary)}
    for row in rows:
        parts = graded[str(row["key"])]
        assert [part["correct"] for part in parts] == row["strict"], row["key"]
        assert [part["correct"] or part["reason"] == "followed loosely" for part in parts] == row["loose"], row["key"]
    if step == 1:
        names = ("accuracy", "instruction_strict", "prompt_loose", "instruction_loose")
        assert [summary["metrics"][name] for name in names] == approx([415 / 539, 694 / 830, 429 / 539, 710 / 830])

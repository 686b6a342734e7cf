"""How much of a reply counts, through the real command."""

import pytest
from endpoint import chat, error
from project import model


def by_input(project, summary):
    return {row["input"]: row["correct"] for row in project.rows(summary)}


def test_a_reply_counts_up_to_until_and_not_if_it_was_cut_off(project, serve):
    replies = {
        "runs on": chat("Answer: B\n\nQuestion: and now?\nAnswer: C\n\nQuestion: and", "length"),
        "thinks aloud": chat("<think>Question: is it C?</think>Answer: B"),
        "cut off": chat("Answer: B. But on the other", "length"),
        "only runs on": chat("\nQuestion: and now?\nAnswer: B"),
    }
    server = serve(lambda request: replies[request.last])
    rows = [{"input": name, "ideal": "B"} for name in replies]
    spec = project.spec(rows, 'template: match\ngrading: {extract: choice, until: ["Question:", "Q:"]}\n')
    lenient = project.json("run", spec, *model(server))
    assert by_input(project, lenient) == {"runs on": True, "thinks aloud": True, "cut off": True, "only runs on": False}
    strict = project.json("run", spec, *model(server), "grading.truncated=wrong")
    assert by_input(project, strict) == by_input(project, lenient) | {"cut off": False}
    assert (strict["counts"]["no_answer"], len(server.requests)) == (2, 4)


def test_a_judge_sees_the_reply_up_to_until_and_its_json_is_read_out_of_prose(project, serve):
    judge = serve(lambda request: '[THINK]{"correct": "no"}[/THINK]Sure:\n```json\n{"correct": "yes"}\n```\nBye')
    project.write("rows.jsonl", [{"input": "q", "ideal": "Oslo", "prediction": "**Oslo**\nUser: and Bergen?"}])
    spec = project.write("spec.yaml", "template: judge\njudge: {prompt: extraction}\n")
    command = ("grade", spec, "rows.jsonl", *model(judge, "j", "judge.model"))
    whole, cut = project.json(*command), project.json(*command, "grading.until='User:'")
    assert whole["path"] != cut["path"] and cut["metrics"]["accuracy"] == 1
    assert [("**Oslo**" in request.last, "Bergen" in request.last) for request in judge.requests] == [
        (True, True),
        (True, False),
    ]


@pytest.mark.parametrize(
    ("command", "refused", "sent"),
    [
        ("run", ["json_schema"], ["json_object"]),
        ("run", ["json_schema", "json_object"], ["json_object", None]),
        ("grade", ["json_schema"], ["json_schema", "json_object"]),
    ],
)
@pytest.mark.slow
def test_a_judge_that_refuses_a_schema_is_asked_another_way(project, serve, command, refused, sent):
    def kind(request):
        return request.body.get("response_format", {}).get("type")

    def reply(request):
        if kind(request) in refused:
            return error(400, "This response_format type is unavailable now")
        return 'Here it is: {"correct": "yes", "confidence": 80}' if '"required"' in request.last else "OK"

    judge = serve(reply)
    judge.answers_pings = False
    spec = project.spec(
        [{"input": "q", "ideal": "4", "prediction": "4"}], "template: judge\njudge: {prompt: extraction}\n"
    )
    answers = ["data.jsonl"] if command == "grade" else model(serve(lambda request: "4"))
    for _ in range(2):  # the second time, nothing is asked
        summary = project.json(command, spec, *answers, *model(judge, "j", "judge.model"))
        assert (summary["metrics"]["accuracy"], list(map(kind, judge.requests))) == (1, sent)
    assert summary["provenance"]["judge"]["adjusted"][0] == "json_schema sent in the prompt"

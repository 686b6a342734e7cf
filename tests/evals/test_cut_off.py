"""A reply that was cut off counts only for what it has stated."""

import json

import pytest
from endpoint import chat
from project import model

GUESS = "Perhaps it is 5, or could it be 12"
# For each reply, whether it is right for the ideal 12 when cut off.
NUMBERS = {
    GUESS: False,
    "She has 5 + 7 = 12": False,
    "First she buys 12 eggs. Then she": False,
    "The answer is 12 or": False,
    "The answer is 12 +": False,
    "Maybe the answer is 12": False,
    "The answer is found by taking the first 12": False,
    r"We get 12, so \boxed{12": False,
    "12": True,
    "**12**\n\nThis is because 5 and": True,
    "The answer is 12": True,
    "The answer is 12. To check, take 5": True,
    "The answer is 12, but maybe I should check that 5": True,
    r"So \boxed{12}. To check, take 5": True,
}
MENTIONS = {
    GUESS: False,
    "Could it be 12? Let me": False,
    "It is 12 or": False,
    "12": True,
    "It is 12. Perhaps you would like": True,
    "There are 12 of them, and they": True,
    "Sure! Here is the count:\n\nThere are 12. They": True,
    "Take 5 and 7.\nThe answer is 12. To check, take 5": True,
    "Take 5 and 7. So \\boxed{12}. To check": True,
    "She buys 12 eggs, and then": False,
    "First she buys 12 eggs. Then she": False,
    "She has 5 + 7 = 12": False,
    "She goes to the market. There she sees 12 eggs and": False,
}
CASES = [
    ({"grading": {"extract": "number", "mode": "number"}}, "12", NUMBERS),
    ({"grading": {"extract": "last_number"}}, "12", NUMBERS),
    ({"grading": {"mode": "math"}}, "12", NUMBERS),
    ({"grading": {"extract": {"regex": r"\d+"}}}, "12", NUMBERS),
    ({"grading": {"filters": [{"regex": r"(-?[0-9]+)", "match": -1}]}}, "12", NUMBERS),
    ({"grading": {"extract": {"regex": r"Total: (\d+)"}}}, "12", {"Total: 12. And": True, "Maybe Total: 12": False}),
    ({"grading": {"extract": "final_answer"}}, "12", {"Final answer: 12\nAs": True, "Final answer: 12 or": False}),
    ({"grading": {"extract": "choice"}}, "B", {"B": True, "Answer: B. As": True, "Take A. Then there is B": False}),
    ({}, "12", {"12": True, "12 is what you get if": True, GUESS: False}),
    ({"template": "includes"}, "12", MENTIONS),
    ({"template": "fuzzy"}, "12", MENTIONS),
    ({"template": "fuzzy"}, "New York", {"New": False, "New York is where": True}),
    (
        {"template": "includes"},
        "Lima",
        {
            "Peru is old. The answer is Lima. It dates from 1535 and": True,
            "Dr. J. K. Smith and John F. Soto live in Lima. They": True,
            "Peru has many cities.\n- Lima\n- Cus": False,
        },
    ),
    ({"template": "json"}, [1, 2], {"[1, 2]": True, "```json\n[1, 2]\n`": True, "```json\n[1, 2": False}),
]


@pytest.mark.parametrize(("settings", "ideal", "replies"), CASES)
def test_only_what_it_stated_counts(project, serve, settings, ideal, replies):
    server = serve(lambda request: chat(request.last, "length"))
    project.write("rows.jsonl", [{"input": reply, "ideal": ideal} for reply in replies])
    project.write("spec.yaml", json.dumps({"template": "match", "data": "rows.jsonl"} | settings))
    graded = project.rows(project.json("run", "spec.yaml", *model(server), "sampling.max_tokens=20"))
    assert {row["input"]: row["correct"] for row in graded} == replies

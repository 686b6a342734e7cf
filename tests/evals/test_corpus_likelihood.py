"""likelihood's metrics over the whole corpus."""

import json
import math

from project import model
from pytest import approx
from scorer import Scorer

VALUES = {" one": -1, " two": -2}
ROWS = [{"input": "Count:", "ideal": " one two" * 400}, {"input": "Again:", "ideal": " one one"}]


def test_log_probabilities_are_pooled_over_tokens_and_over_bytes(project, serve):
    server = serve(Scorer(lambda before, token: VALUES.get(token, -len(token))).vllm)
    command = ["run", project.spec(ROWS, "template: likelihood\n"), *model(server)]
    summary = project.json(*command)
    assert summary["metrics"]["token_perplexity"] == approx(math.exp(1202 / 802))
    assert summary["metrics"]["bits_per_byte"] == approx(1202 / 3208 / math.log(2))
    assert "perplexity" not in summary["metrics"]

    # Release 1.1 stored no count of tokens, and the other rows alone would give another number.
    [file] = project.path.rglob("answers.jsonl")
    first, second = map(json.loads, file.read_text().splitlines())
    del first["tokens"]
    project.write(file, [first, second])
    for mark in project.path.rglob(".graded-by"):  # which that release did not write either
        mark.unlink()
    metrics = project.json(*command)["metrics"]
    assert (metrics["token_perplexity"], metrics["bits_per_byte"]) == (None, summary["metrics"]["bits_per_byte"])


def test_a_space_that_is_scored_counts_as_a_byte_on_either_side(project, serve):
    server = serve(Scorer(lambda before, token: VALUES.get(token, -len(token))).vllm)
    spec = project.spec([{"input": "Count: ", "ideal": "two"}], "template: likelihood\n")
    assert project.json("run", spec, *model(server))["metrics"]["bits_per_byte"] == approx(2 / 4 / math.log(2))

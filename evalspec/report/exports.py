"""Rows as JSON Lines, as a spreadsheet, as DeepResearch's iterN files, as chats and as a sheet to label."""

import csv
import random
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import filterfalse
from typing import Any, TextIO

from evalspec.core.records import Message, Question, alternatives, question_of, reasoning_field
from evalspec.data.fields import as_chat
from evalspec.report.formatting import as_text, counted
from evalspec.results.calibration import answer_check
from evalspec.results.pairing import in_data_order
from evalspec.results.rows import Row, rows
from evalspec.rules.tags import is_user_traffic
from evalspec.solvers.tool_protocols import PROTOCOLS
from evalspec.store.run import StoredRun
from evalspec.support.errors import EvalspecError, log
from evalspec.support.jsonio import json_line

_NOT_IN_CSV = ("groups", "reasoning", "prompt", "transcript", "tools", "verification")
_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@＝＋－＠]")
_NUMBER = re.compile(r"[+-]?[0-9]+(\.[0-9]+)?")
# Excel splits a longer cell over several rows.
_LONGEST_CELL = 32_000
_DEEPRESEARCH_ENDINGS = {
    "max_turns": "exceed available llm calls",
    "max_seconds": "No answer found after 2h30mins",
    "max_context": "generate an answer as token limit reached",
}


def write_jsonl(table: Iterable[Row], stream: TextIO) -> None:
    for row in table:
        stream.write(json_line(row) + "\n")


def csv_columns(run: StoredRun) -> list[str]:
    groups = dict.fromkeys(f"group:{name}" for question in run.questions for name in question.groups or ())
    return [*(name for name in next(rows(run)) if name not in _NOT_IN_CSV), *groups]


def write_csv(table: Iterable[Row], stream: TextIO, columns: list[str], clean: Callable[[str], str]) -> None:
    writer = csv.writer(stream, quoting=csv.QUOTE_ALL)
    writer.writerow(clean(spreadsheet_cell(name)) for name in columns)
    for row in table:
        flat = row | {f"group:{name}": value for name, value in row.get("groups", {}).items()}
        writer.writerow(clean(spreadsheet_cell(flat.get(name))) for name in columns)


def spreadsheet_cell(value: Any) -> str:
    text = "" if value is None else as_text(value)
    if len(text) > _LONGEST_CELL:
        text = f"{text[:_LONGEST_CELL]} [cut; the jsonl export has all of it]"
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def deepresearch_row(row: Row) -> Row:
    shared = {"question": question_of(row["input"]), "answer": row["ideal"]}
    if row["prediction"] is None:
        failure: Row = {"error": row["error"] or "not asked yet", "messages": [], "prediction": "[Failed]"}
        return shared | {"rollout_idx": row["rollout"], "rollout_id": row["rollout"]} | failure
    prompt = row["prompt"] or [{"role": "user", "content": shared["question"]}]
    # Its scripts take the second message for the question.
    system = [] if prompt[0]["role"] == "system" else [{"role": "system", "content": ""}]
    prediction = row["prediction"] if row["extracted"] is None else row["extracted"]
    if len(system + prompt) != 2:  # or `grade` could not tell examples and earlier turns from the model's own
        shared["prompt_messages"] = len(system + prompt)
    return shared | {
        "messages": [*system, *prompt, *(row["transcript"] or [{"role": "assistant", "content": row["prediction"]}])],
        "prediction": prediction or "No answer found.",
        "termination": _DEEPRESEARCH_ENDINGS.get(row["termination"], row["termination"]),
    }


def chats(table: Iterable[Row]) -> Iterator[Row]:
    """Each answered rollout as an example for fine-tuning."""
    unanswered = without_schemas = 0
    for row in table:
        if row["prediction"] is None:
            unanswered += 1
            continue
        reply = {"role": "assistant", "content": row["prediction"], "reasoning": row["reasoning"]}
        prompt = as_chat(row["input"]) if row["prompt"] is None else row["prompt"]
        messages = [*prompt, *filterfalse(is_user_traffic, row["transcript"] or [reply])]
        chat: Row = {"messages": [_for_training(message) for message in messages]}
        if row["tools"]:
            chat["tools"] = [{"type": "function", "function": tool} for tool in row["tools"]]
        elif any(message.get("tool_calls") for message in messages):
            without_schemas += 1
        yield chat
    if unanswered:
        log.warning(f"Left out {counted(unanswered, 'rollout')} without an answer.")
    if without_schemas:
        log.warning(
            f"No tools are given for {counted(without_schemas, 'rollout')} with tool calls. "
            "Their schemas were not stored, as with recorded answers and those of evalspec 1.0."
        )


def _for_training(message: Message) -> Message:
    """Only the standard keys, with each call mended as it was when it went back to the model."""
    message = PROTOCOLS["native"].replay(message)
    kept = {"role": message["role"], "content": message.get("content")}
    if reasoning := reasoning_field(message):
        kept["reasoning_content"] = reasoning
    if calls := message.get("tool_calls"):
        kept["tool_calls"] = [{key: call[key] for key in ("id", "type", "function")} for call in calls]
    if "tool_call_id" in message:
        kept["tool_call_id"] = message["tool_call_id"]
    return kept


def label_sheet(run: StoredRun, size: int) -> list[Row]:
    """A seeded random sample of graded answers, at most one a question, with no hint of the grader's verdict."""
    graded = [
        (question, numbers)
        for question in in_data_order(run)
        if (numbers := [number for number, own in enumerate(run.rollouts(question), 1) if own.correct is not None])
    ]
    if not 0 < size <= len(graded):
        raise EvalspecError(f"--sample is {size}, and {len(graded):,} questions are graded. Ask for 1 to that many.")
    rng = random.Random(f"labels {run.settings.seed}")
    # In the order drawn, so that labelling only the first rows still gives a random sample.
    drawn = rng.sample(graded, len(graded))[:size]
    sheet = [_to_label(run, question, rng.choice(numbers)) for question, numbers in drawn]
    run.ledger.close_readers()
    if not any(row["context"] for row in sheet):
        for row in sheet:
            del row["context"]
    return sheet


def _to_label(run: StoredRun, question: Question, rollout: int) -> Row:
    answer, grade = run.result(question, question.requests[rollout - 1])
    assert answer and grade
    return {
        "id": question.id,
        "rollout": rollout,
        "question": question_of(question.input),
        "context": grade.context or answer.context or "",  # what grading saw, from the row or from the application
        "ideal": " OR ".join(alternatives(question.ideal)),
        "prediction": answer.reply,
        "correct": None,
        "check": answer_check(answer.reply),
    }

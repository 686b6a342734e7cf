"""A run as one plain row per rollout: what exports, `show` and the report are made of."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import asdict

from evalspec.core.records import HIDDEN, Answer, Grade, Part, Question
from evalspec.results.behavior import count_steps
from evalspec.results.pairing import in_data_order
from evalspec.store.run import Result, StoredRun

Row = dict[str, Any]

_TEXTS = ("input", "ideal", "prediction", "extracted", "reason", "values", "reasoning", "collected")
_NO_ANSWER, _NO_GRADE = Answer(0, "", "", 0), Grade("", None)


def rows(run: StoredRun, *, reveal: bool = False, rollout: int | None = None) -> Iterator[Row]:
    """In the order of the data, of one rollout or of all. A private run's text is left out unless `reveal` is set."""
    try:
        for question in in_data_order(run):
            for number in [rollout] if rollout else range(1, len(question.requests) + 1):
                row = _row(question, number, run.result(question, question.requests[number - 1]))
                yield concealed(row) if run.private and not reveal else row
    finally:
        run.ledger.close_readers()


def concealed(row: Row) -> Row:
    """The row without any text that could quote its data."""
    return row | {
        **{name: HIDDEN for name in _TEXTS if row[name] not in (None, "")},
        "prompt": None,
        "transcript": None,
        "tools": None,
        "verification": None,
        "checks": row["checks"] and [_hidden(part, number) for number, part in enumerate(row["checks"], 1)],
        "error": row["error"] and row["error"].partition(":")[0],  # a server may quote the prompt
    }


def _row(question: Question, number: int, rollout: Result) -> Row:
    answer, grade = rollout.answer or _NO_ANSWER, rollout.grade or _NO_GRADE
    answered = rollout.answer is not None and answer.error is None
    metered = answer.usage.requests > answer.usage.unmetered
    turns, tool_calls = count_steps(answer) if answered else (None, None)
    return {
        "id": question.id,
        "rollout": number,
        "input": question.input,
        "ideal": question.ideal,
        "prediction": answer.reply if answered else None,
        "correct": grade.correct,
        "status": rollout.state.value,
        "extracted": (answer.reply if grade.extracted is None else grade.extracted) if rollout.grade else None,
        "score": grade.score,
        "label": grade.label,
        "confidence": grade.confidence,
        "reason": grade.reason,
        "values": grade.values,
        "error": answer.error,
        "termination": answer.termination,
        "form": answer.form,
        "groups": question.groups or {},
        "input_tokens": answer.usage.input if metered else None,
        "output_tokens": answer.usage.output if metered else None,
        "reasoning": answer.reasoning,
        "prompt": answer.prompt,
        "transcript": answer.transcript,
        "logprobs": answer.logprobs,
        "checks": grade.parts and list(map(_part, grade.parts)),
        "turns": turns,
        "tool_calls": tool_calls,
        "seconds": answer.seconds,
        "tools": answer.tools,
        "collected": answer.verification and answer.verification.collected,
        "verification": answer.verification and asdict(answer.verification),
    }


def _part(part: Part) -> Row:
    return {name: getattr(part, name) for name in ("name", "correct", "score", "reason", "weight")}


def _hidden(part: Row, number: int) -> Row:
    """A part's name can be text of the row, such as a criterion. One word is taken to be the spec's own."""
    name = part["name"] if len(part["name"].split()) == 1 and part["name"].isascii() else f"{HIDDEN} {number}"
    return part | {"name": name, "reason": part["reason"] and HIDDEN}

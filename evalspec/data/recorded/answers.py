"""The answer in one row: a plain one, one of DeepResearch's, or one of our own export's."""

from typing import Any, TypedDict

import msgspec

from evalspec.core.finish_reasons import CUT_SHORT, meaning_of
from evalspec.core.records import HIDDEN, Message, Verification, alternatives, text_of
from evalspec.data.fields import Field, Row, as_messages, as_shown, is_list_of_objects
from evalspec.data.recorded import episodes
from evalspec.data.recorded.chats import has_further_turns, through_last_question
from evalspec.data.table import RowError, optional
from evalspec.support.templating import UnknownName, cell_of, find_column

_MESSAGES = Field("messages", None, defaults=["messages", "traj"])
_VERIFICATION = Field("verification", None, defaults=["verification"])
# A row that ended in one of these ways has its prediction already extracted.
_DEEPRESEARCH_ENDINGS = {
    "generate an answer as token limit reached": "max_context",
    "format error: generate an answer as token limit reached": "max_context",
    "exceed available llm calls": "max_turns",
    "No answer found after 2h30mins": "max_seconds",
} | {ending: ending for ending in ("answer", "answer not found", "truncated", "refusal", "malformed_call")}
# How tables spell a cell that is not set.
_NO_ERROR = ("", "false", "no", "0", "0.0", "none", "null", "nan", "n/a", "na", "-", "[]", "{}")
_FINISH_REASONS = ("finish_reason", "stop_reason", "done_reason", "termination")
_GAVE_UP = ("No answer found.", "No answer found after 2h30mins")


class AnswerFields(TypedDict, total=False):
    """Some of an Answer's fields. Stored grades are found by the digest of exactly those that are set."""

    error: str
    reply: str
    form: str
    termination: str
    prompt: list[Message] | None
    transcript: list[Message] | None
    seconds: float | None
    tools: list[dict[str, Any]] | None
    verification: Verification | None
    is_episode: bool


def answer_of(
    row: Row, field: Field, *, text_only: bool, error_is_data: bool, reads_reward: bool = False
) -> AnswerFields:
    """`field` is the spec's for the prediction. With `error_is_data`, a column "error" tells of no failure.

    With `text_only`, a workbook's cell is what it shows, as the ideal is.
    """
    if {"status", "extracted", "form"} <= row.keys() and not field.setting:
        return _exported(row, field)
    prompt, transcript = split_messages(row)
    replies = [message for message in transcript if message["role"] == "assistant"]
    error, termination = "" if error_is_data else _error_of(row), _cell(row, "termination")
    ending = _DEEPRESEARCH_ENDINGS.get(termination)
    prediction = optional(field, as_shown(row) if text_only else row)
    # DeepResearch's scored files also have `error` where only its judge failed.
    if error and not (ending and find_column(row, "judgement")):
        return {"error": error}
    if prediction == "[Failed]" and not ending:
        return {"error": "the recorded answer is [Failed]"}
    if text_only and isinstance(prediction, list | dict):
        raise RowError(field, ValueError("the prediction is a list or an object, which needs a path into it"))
    chat = [*prompt, *transcript]
    if episodes.is_episode(row, chat) or (reads_reward and (replies or prediction is not None)):
        return {
            "reply": episodes.last_reply(transcript) if prediction is None else _as_text(prediction),
            "termination": episodes.termination_of(row, chat),
            "prompt": prompt or None,
            "transcript": transcript or None,
            "verification": episodes.verification_of(row),
            "is_episode": True,
        }
    if prediction is None and not replies:
        if field.setting or find_column(row, "prediction") or prompt:
            return {"error": "the recorded answer is null"}
        raise RowError(field, UnknownName('no column "prediction" and no assistant message'))
    reply = text_of(replies[-1]) if prediction is None else _as_text(prediction)
    form = ""
    if ending and prediction is not None:
        reply, form = "" if reply in _GAVE_UP else reply, "extracted"
    elif replies and "<answer>" in reply:
        form = "tags"
    answer: AnswerFields = {
        "reply": reply,
        "form": form,
        "termination": ending or termination or "answer",
        "prompt": prompt or None,
        "transcript": transcript or None,
    }
    if not reply and chat and chat[-1]["role"] == "tool" and has_further_turns(chat):
        answer["is_episode"] = True
    return answer


def was_cut_off(row: Row) -> bool:
    """By the server's own word for it, such as length."""
    return any(
        meaning_of(_cell(row, name)) in ("truncated", CUT_SHORT) for name in _FINISH_REASONS if find_column(row, name)
    )


def _cell(row: Row, name: str) -> str:
    return str(cell_of(row, name) or "")


def _error_of(row: Row) -> str:
    error = _cell(row, "error")
    return "" if error.strip().casefold() in _NO_ERROR else error


def _as_text(prediction: object) -> str:
    if isinstance(prediction, str):
        return prediction
    return msgspec.json.encode(prediction).decode() if isinstance(prediction, list) else alternatives(prediction)[0]


def _exported(row: Row, field: Field) -> AnswerFields:
    if "transcript" not in row:
        raise RowError(
            field, ValueError("a csv export alters cells for spreadsheets, so only a jsonl one can be graded")
        )
    if row["input"] == HIDDEN:
        raise RowError(field, ValueError("the export hides its text, since it was made without --reveal"))
    if row["prediction"] is None or _error_of(row):
        return {"error": _error_of(row) or "it was not asked yet"}
    answer: AnswerFields = {
        "reply": str(row["prediction"]),
        "form": str(row["form"]),
        "termination": str(row.get("termination") or "answer"),
        "seconds": row["seconds"] if isinstance(row.get("seconds"), int | float) else None,
        "tools": row["tools"] if is_list_of_objects(row.get("tools")) else None,
        "prompt": _chat(row, "prompt"),
        "transcript": _chat(row, "transcript"),
    }
    if row.get("verification") or row.get("prompt") == [] or answer["termination"] == "user_stop":
        verification = optional(_VERIFICATION, row, _as_verification)
        answer |= {"verification": verification, "prompt": answer["prompt"] or [], "is_episode": True}
    return answer


def _as_verification(value: object) -> Verification | None:
    try:
        return msgspec.convert(value, Verification) if value else None
    except msgspec.ValidationError as error:
        raise ValueError(str(error)) from None


def _chat(row: Row, column: str) -> list[Message] | None:
    return optional(Field(column, column), row, lambda value: value and as_messages(value)) or None


def split_messages(row: Row) -> tuple[list[Message], list[Message]]:
    """The row's messages up to the last question, or an episode's first, and what followed."""
    messages = optional(_MESSAGES, row, _as_chat) or []
    is_episode = episodes.is_episode(row, messages)
    prompt = episodes.through_first_question(messages) if is_episode else through_last_question(messages)
    return prompt, messages[len(prompt) :]


def _as_chat(value: object) -> list[Message]:
    return as_messages(list(map(episodes.in_chat_form, value)) if isinstance(value, list) else value or [])


def with_prompt_length(answer: AnswerFields, length: int) -> AnswerFields:
    """The answer with the rest of its prompt as the first turns of its transcript."""
    prompt = answer.get("prompt") or []
    transcript = answer.get("transcript") or [{"role": "assistant", "content": answer.get("reply", "")}]
    if length >= len(prompt):
        return answer
    return {**answer, "prompt": prompt[:length], "transcript": [*prompt[length:], *transcript]}

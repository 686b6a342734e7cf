"""Reads the folders of releases 1.0 and 1.1 as if today's code had written them."""

import contextlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace
from ruamel.yaml.error import YAMLError

from evalspec.core import metrics
from evalspec.core.metrics import MetricSet
from evalspec.core.records import NO_USAGE, Answer, Cost, Costs, Grade, Origin, Usage
from evalspec.core.summary import Summary
from evalspec.rules.tags import parser_fault
from evalspec.settings import Settings
from evalspec.store.folder import CREATED_BY, METRICS, read_spec

Tools = list[dict[str, Any]]

_METRICS = {
    "fuzzy": MetricSet({"f1": metrics.Value("f1")}),
    "likelihood": MetricSet({"perplexity": metrics.Perplexity()}),
    "translation": MetricSet({"chrf": metrics.Corpus("chrf"), "bleu": metrics.Corpus("bleu")}, "chrf"),
    "instructions": MetricSet(
        {
            "prompt_loose": metrics.Value("prompt_loose", is_share=True),
            "instruction_strict": metrics.Ratio("instruction_strict"),
            "instruction_loose": metrics.Ratio("instruction_loose"),
        }
    ),
    "pairwise": MetricSet(
        {"consistency": metrics.Value("consistency")},
        headline="score",
        right_means="is better than the baseline's answer, which the sheet does not show",
    ),
    "rubric": MetricSet(
        headline="score",
        score_prefixes=("rubric:",),
        right_means="meets every criterion of positive weight, and none of negative weight",
    ),
}


def old_runs(model_folder: Path) -> list[Path]:
    runs = (summary.parent for summary in sorted(model_folder.glob("*/summary.json")))
    return [run for run in runs if not (run / METRICS).exists()]


def may_hold_old_records(model_folder: Path) -> bool:
    """Old records outlast their runs, which a user may delete."""
    return not (model_folder / CREATED_BY).exists() or bool(old_runs(model_folder))


def metrics_of(settings: Settings, values: dict[str, Any]) -> MetricSet:
    """Those that the run's template had, which the run did not keep."""
    if settings.is_user_template:
        return MetricSet(headline=None, is_open=True)
    if settings.template == "judge" and settings.judge:
        return metrics.judge_metrics(settings.judge)
    if settings.template == "checks":
        rates = {f"check:{check.name}": metrics.PartRate(check.name) for check in settings.checks or ()}
        return MetricSet({"score": metrics.Credit(), **rates})
    if settings.template == "choice" and values.get("choice", {}).get("scoring") == "logprob":
        return MetricSet({name: metrics.Value(name) for name in ("acc", "acc_norm", "acc_bytes")})
    return _METRICS.get(settings.template, MetricSet())


def add_prices(saved: Summary, values: dict[str, Any]) -> None:
    """Release 1.0 kept them in the settings alone."""
    saved.provenance.model.price = saved.provenance.model.price or values.get("model", {}).get("price")
    if judge := saved.provenance.judge:
        judge.price = judge.price or values.get("judge", {}).get("model", {}).get("price")


class _OldCosts(msgspec.Struct):
    """The judge's, those of further judges, and that of the other answers that a user's class had asked for."""

    usage: Usage = NO_USAGE
    origin: Origin | None = None
    others: Costs | None = None
    earlier: Usage = NO_USAGE


_decode_answer = msgspec.json.Decoder(Answer).decode
_decode_grade = msgspec.json.Decoder(Grade).decode
_decode_costs = msgspec.json.Decoder(_OldCosts).decode


def read_grade(line: bytes) -> Grade:
    grade = _decode_grade(line)
    if grade.costs is None:
        old = _decode_costs(line)
        costs = {"judge": Cost(old.usage, old.origin), "model": Cost(old.earlier)} | (old.others or {})
        grade.costs = {role: cost for role, cost in costs.items() if cost.usage.requests} or None
    return grade


def answer_reader(model_folder: Path) -> Callable[[bytes], Answer]:
    unrecorded = _unrecorded_tools(model_folder)
    return lambda line: _error_if_call_is_text(_decode_answer(line), unrecorded)


def _error_if_call_is_text(answer: Answer, unrecorded: Tools) -> Answer:
    """The answer, or the error in its place if it has a tool call that the server left as text."""
    tools = answer.tools or unrecorded
    if not tools or answer.form or not answer.origin or answer.origin.url.startswith("python:"):
        return answer
    whole = answer.transcript or [{"role": "assistant", "content": answer.reply, "reasoning": answer.reasoning}]
    # An agent's earlier turns had calls that ran, while a conversation goes on after any reply.
    replies = [message for message in (whole[-1:] if answer.tools else whole) if message.get("role") == "assistant"]
    fault = next(filter(None, (parser_fault(message, answer.termination, tools) for message in replies)), None)
    return replace(answer, error=fault, reply="", termination=None) if fault else answer


def _unrecorded_tools(model_folder: Path) -> Tools:
    """Those that were offered but that no answer lists: in `sampling.extra`, or in a conversation."""
    for file in model_folder.glob("*/spec.yaml"):
        with contextlib.suppress(OSError, ValueError, AttributeError, YAMLError):
            if b"tools:" in file.read_bytes() and (tools := _offered_by(read_spec(file))):
                return tools
    return []


def _offered_by(spec: dict[str, Any]) -> Tools:
    model, fields = spec.get("model", {}), spec.get("data", {}).get("fields", {})
    if model.get("provider") == "http" or model.get("api") == "completions":
        return []
    if spec.get("template") == "calls" and fields.get("turns"):
        return [{}]  # each row has its own, whose names are not known here
    tools: Tools = spec.get("sampling", {}).get("extra", {}).get("tools") or []
    return tools

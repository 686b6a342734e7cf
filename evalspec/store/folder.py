"""Names and writes the folders of a run."""

import contextlib
import io
import itertools
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec
from ruamel.yaml import YAML

from evalspec.core.metrics import MetricSet
from evalspec.core.records import Question
from evalspec.core.summary import Status, Summary
from evalspec.store.lock import locked
from evalspec.support.disk import replace_file
from evalspec.support.errors import EvalspecError, log
from evalspec.support.secrets import without_secrets
from evalspec.version import __version__

LATEST = "latest"
METRICS = "metrics.json"
CREATED_BY = ".created-by"
_SPEC_FORMAT = 1


def folder_name(name: str, key: str = "") -> str:
    """A name that is one safe step of a path on every system, whatever the text."""
    encoding = sys.getfilesystemencoding()
    name = name.encode(encoding, "backslashreplace").decode(encoding)
    safe = re.sub(r"[^\w.@+-]+", "_", name).strip("._")[-60:].lstrip(".") or "_"
    return f"{safe}-{key[:12]}" if key else safe


def create(model_folder: Path) -> None:
    model_folder.mkdir(parents=True, exist_ok=True)
    if not any(model_folder.iterdir()):
        (model_folder / CREATED_BY).write_text(f"{__version__}\n", encoding="utf-8")
    # Answers can quote private data, so the folder keeps itself out of git.
    if not (model_folder / ".gitignore").exists():
        (model_folder / ".gitignore").write_text("*\n", encoding="utf-8")


def shard_suffix(shard: str | None) -> str:
    """What the names of a shard's files have before .jsonl."""
    return f".{shard.replace('/', 'of')}" if shard else ""


def refuse_other_shards(model_folder: Path, shard: str | None) -> None:
    own = f"answers{shard_suffix(shard)}.jsonl"
    if shard and any(path.name != own for path in model_folder.glob("answers.*.jsonl")):
        raise EvalspecError(
            f"{model_folder}: --fresh would move the other shards' answers aside too. "
            "Move that folder yourself, or give --fresh to a sweep over all the shards."
        )


def move_aside(model_folder: Path) -> None:
    for path in rounds(model_folder).values():
        with locked(path):
            pass
        names = (path.with_name(f"{path.name}.old{number}") for number in itertools.count(1))
        log.info(f"Moved the earlier answers to {path.rename(next(name for name in names if not name.exists()))}.")


def of_round(first: Path, number: int) -> Path:
    """An application that is asked again gets a further folder."""
    return first if number == 1 else first.with_name(f"{first.name}.{number}")


def rounds(first: Path) -> dict[int, Path]:
    """The folders that exist, by their number and in that order."""
    numbers = [int(path.suffix[1:]) for path in first.parent.glob(f"{first.name}.*") if path.suffix[1:].isdecimal()]
    return {number: path for number in (1, *sorted(numbers)) if (path := of_round(first, number)).is_dir()}


def round_before(model_folder: Path) -> Path | None:
    number = model_folder.suffix[1:]
    return of_round(model_folder.with_suffix(""), int(number) - 1) if number.isdecimal() else None


def is_complete(run: Path) -> bool:
    summary = _saved_summary(run / "summary.json")
    return summary is not None and summary.status is Status.COMPLETE


def has_only_shards(model_folder: Path) -> bool:
    """Whether its answers were given to shards, and no run has yet put them together."""
    summaries = list(map(_saved_summary, model_folder.glob("*/summary.json")))
    return bool(summaries) and all(summary and summary.shard for summary in summaries)


def _saved_summary(file: Path) -> Summary | None:
    with contextlib.suppress(OSError, ValueError):
        return msgspec.json.decode(file.read_bytes(), type=Summary)
    return None


def write_plan(path: Path, values: dict[str, Any], questions: Sequence[Question], metrics: MetricSet) -> None:
    path.mkdir(exist_ok=True)
    replace_file(path / METRICS, [msgspec.json.format(msgspec.json.encode(metrics)), b"\n"])
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.default_flow_style = yaml.representer.sort_base_mapping_type_on_output = False
    yaml.dump({"format": _SPEC_FORMAT} | without_secrets(values), text)
    replace_file(path / "spec.yaml", [text.getvalue().encode()])
    replace_file(path / "samples.jsonl", map(msgspec.json.Encoder().encode_lines, batched(questions)))


def read_spec(file: Path) -> Any:
    return YAML(typ="safe", pure=True).load(file)


def batched(questions: Sequence[Question]) -> Iterator[Sequence[Question]]:
    """To encode one by one is slow, and all at once doubles the memory."""
    return (questions[start : start + 1000] for start in range(0, len(questions), 1000))


def write_summary(path: Path, summary: Summary) -> None:
    replace_file(path / "summary.json", [msgspec.json.format(msgspec.json.encode(summary)), b"\n"])


def mark_latest(path: Path) -> Path:
    """Make the model's folder stand for this run. Returns the run that it stood for before."""
    earlier = latest(path.parent) or path
    replace_file(path.parent / LATEST, [path.name.encode(), b"\n"])
    return earlier


def latest(model_folder: Path) -> Path | None:
    mark = model_folder / LATEST
    return model_folder / Path(mark.read_text(encoding="utf-8").strip()).name if mark.is_file() else None

"""Names and writes the folders of a run."""

import contextlib
import io
import itertools
import json
import os
import re
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec
from ruamel.yaml import YAML

from evalspec.errors import log
from evalspec.records import FORMAT, Question
from evalspec.secrets import redact
from evalspec.store.ledger import locked

LATEST = "latest"


def folder_name(name: str, key: str = "") -> str:
    """A name that is one safe step of a path on every system, whatever the text."""
    encoding = sys.getfilesystemencoding()
    name = name.encode(encoding, "backslashreplace").decode(encoding)
    safe = re.sub(r"[^\w.@+-]+", "_", name).strip("._")[-60:].lstrip(".") or "_"
    return f"{safe}-{key[:12]}" if key else safe


def create(model_folder: Path) -> None:
    model_folder.mkdir(parents=True, exist_ok=True)
    # Answers can quote private data, so the folder keeps itself out of git.
    if not (model_folder / ".gitignore").exists():
        (model_folder / ".gitignore").write_text("*\n", encoding="utf-8")


def move_aside(model_folder: Path) -> None:
    if not model_folder.exists():
        return
    for lock in model_folder.glob(".lock*"):
        with locked(lock, wait=False):
            pass
    names = (model_folder.with_name(f"{model_folder.name}.old{number}") for number in itertools.count(1))
    log.info(f"Moved the earlier answers to {model_folder.rename(next(name for name in names if not name.exists()))}.")


def write_plan(path: Path, settings: dict[str, Any], questions: list[Question]) -> None:
    path.mkdir(exist_ok=True)
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.default_flow_style = yaml.representer.sort_base_mapping_type_on_output = False
    yaml.dump({"format": FORMAT} | _without_keys(settings), text)
    replace_file(path / "spec.yaml", [text.getvalue().encode()])
    encoder = msgspec.json.Encoder()
    batches = (encoder.encode_lines(questions[start : start + 1000]) for start in range(0, len(questions), 1000))
    replace_file(path / "samples.jsonl", batches)


def write_summary(path: Path, summary: dict[str, Any]) -> None:
    replace_file(path / "summary.json", [json.dumps(summary, indent=2, ensure_ascii=False).encode(), b"\n"])
    replace_file(path.parent / LATEST, [path.name.encode(), b"\n"])


def replace_file(path: Path, chunks: Iterable[bytes]) -> None:
    """A reader, or a crash, sees the old file or the new one and never half of either."""
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    try:
        with draft.open("wb") as stream:
            stream.writelines(chunks)
        draft.replace(path)
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def _without_keys(value: Any, name: str = "") -> Any:
    if isinstance(value, dict):
        # An MCP server's environment is where its keys go, under any name.
        return {key: "***" if name == "env" else _without_keys(item, key) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_keys(item) for item in value]
    return redact(value) if isinstance(value, str) else value

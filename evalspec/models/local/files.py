"""From a local model's name to a GGUF file on disk. What had to be fetched is cached, and then needs no network."""

import hashlib
import json
import os
import re
from pathlib import Path

from filelock import FileLock

from evalspec.models.local import smollm
from evalspec.models.local.choice import choose
from evalspec.support.disk import cache_dir, file_error, replace_file
from evalspec.support.errors import EvalspecError, log, require

HUB_NAME = re.compile(r"(?P<repo>\w[\w.-]*/\w[\w.-]*)(?::(?P<choice>.+))?", re.ASCII)
NAMES = "Name a GGUF file, or a Hugging Face repo as owner/repo, owner/repo:Q4_K_M or owner/repo:file.gguf."


def check(name: str) -> None:
    """Raise what can be known without loading or downloading the model."""
    if not _on_hub(name):
        _gguf_file(name)
    for module in ("xllamacpp", "gguf"):
        require(module, "local")


def fetch(name: str) -> Path:
    """The model's file, or the first part of a split one."""
    if not (match := _on_hub(name)):
        return _gguf_file(name)
    try:
        return _embedded_model() if is_embedded_model(name) else _repo_file(match["repo"], match["choice"])
    except OSError as error:
        raise file_error(
            f"local:{name}: cannot store the model", error, "set EVALSPEC_CACHE to another folder"
        ) from None


def is_embedded_model(name: str) -> bool:
    return name.lower() == smollm.REPO.lower()


def _on_hub(name: str) -> re.Match[str] | None:
    match = HUB_NAME.fullmatch(name)
    # Unlike Path.is_file, this does not raise on a name that is too long for a path.
    is_file = name.lower().endswith(".gguf") or os.path.isfile(name)  # noqa: PTH113
    if match and is_file and not match["choice"]:
        return None
    return match


def _gguf_file(name: str) -> Path:
    try:
        path = Path(name).expanduser()
        if not path.is_file():
            raise EvalspecError(f"local:{name}: there is no such file. {NAMES}")
        with path.open("rb") as file:
            magic = file.read(4)
    except (OSError, RuntimeError) as error:
        raise EvalspecError(f"local:{name}: the file cannot be read ({error}). {NAMES}") from None
    if magic != b"GGUF":
        raise EvalspecError(f"local:{name}: this is not a GGUF file. {NAMES}")
    return path.absolute()


def _folder() -> Path:
    folder = cache_dir() / "models"
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _embedded_model() -> Path:
    path = _folder() / f"SmolLM2-135M-Instruct-{smollm.REVISION[:12]}.gguf"
    if not path.is_file():
        from evalspec.models.local import hub  # slow to import

        log.warning("Fetching %s (270 MB). This happens once.", smollm.REPO)
        with FileLock(path.with_suffix(".lock")):
            if not path.is_file():
                sources = hub.download(smollm.REPO, smollm.REVISION, smollm.FILES)
                smollm.convert(sources[0].parent, path.with_suffix(".part"))
                path.with_suffix(".part").replace(path)
    return path


def _repo_file(repo: str, choice: str | None) -> Path:
    """The weights stay in the hub's own cache. Ours notes which files the name stands for, once all have arrived."""
    note = _folder() / (hashlib.sha256(json.dumps([repo, choice]).encode()).hexdigest()[:24] + ".txt")
    with FileLock(note.with_suffix(".lock")):
        paths = [Path(line) for line in note.read_text(encoding="utf-8").splitlines()] if note.is_file() else []
        if not paths or not all(path.is_file() for path in paths):
            from evalspec.models.local import hub  # slow to import

            revision, files = hub.list_files(repo)
            chosen = choose(repo, files, choice)
            log.warning("Fetching %s from %s. This happens once.", chosen[0], repo)
            paths = hub.download(repo, revision, chosen)
            replace_file(note, ["\n".join(map(str, paths)).encode()])
    return paths[0]

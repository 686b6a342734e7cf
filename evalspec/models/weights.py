"""What a server or a file tells of the weights behind a model's name."""

import asyncio
import hashlib
import re
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from yarl import URL

from evalspec.models import defaults

if TYPE_CHECKING:
    from evalspec.models.connection import Connection

# Facts as name=value. A server that is down, or of an unknown kind, gives none.
Weights = tuple[str, ...]

# Every checkpoint of a model has the same size, and every SGLang starts at the same version.
_PROVE_NOTHING = ("size", "weight_version")
# Paid replies wait for a glance. Slow ones may take a few seconds in all, and beyond that a small share of the run.
_QUICK_GLANCE, _LONGEST_GLANCE, _SLOW_SECONDS, _SLOW_SHARE = 0.1, 3, 2, 0.05
_PIECES, _PIECE_BYTES = 256, 1 << 16


class Report(NamedTuple):
    """`only_model` has the names of the one model that the server lists, and nothing if it lists several."""

    weights: Weights = ()
    only_model: tuple[str, ...] = ()
    sampling: defaults.Defaults = ()


def differ(one: Weights, other: Weights) -> bool:
    return bool(_names(one) & _names(other) - _names(tuple(set(one) & set(other))))


def are_same(one: Weights, other: Weights) -> bool:
    """Not just the opposite of `differ`: silence proves neither."""
    return not differ(one, other) and bool((_names(one) & _names(other)).difference(_PROVE_NOTHING))


def is_part_of(name: str, listed: str) -> bool:
    """In any letter case, and never cutting a number: step-100 is no part of step-1000, nor qwen2 of qwen2.5."""
    before = r"(?<!\d)(?<!\d\.)" if name[:1].isdecimal() else ""
    after = r"(?!\.?\d)" if name[-1:].isdecimal() else ""
    return bool(re.search(before + re.escape(name) + after, listed, re.IGNORECASE))


def of_file(path: Path) -> Weights:
    """From pieces all over the file. Training changes most of its tensors, and reading all of it can take minutes."""
    size, content = path.stat().st_size, hashlib.blake2b(digest_size=12)
    with path.open("rb") as stream:
        for start in range(0, size, max(size // _PIECES, _PIECE_BYTES)):
            stream.seek(start)
            content.update(stream.read(_PIECE_BYTES))
    return f"size={size}", f"digest={content.hexdigest()}"


class Lookout:
    """Asks one server about its weights, with an open connection. Those who ask meanwhile share the next look."""

    def __init__(self, connection: "Connection", url: str, name: str) -> None:
        self._connection, self._url, self._name = connection, url, name
        models = "/v1/models" if URL(url).path.rstrip("/").endswith("/v1") else "/models"
        # In the ways of vLLM, SGLang, llama.cpp and Ollama at once, since each answers only its own.
        self._paths = models, "/model_info", "/props", "/api/tags"
        self._answered: Sequence[str] = ()
        self._looking = asyncio.Lock()
        self._begun = self._ended = 0
        self._report = Report()
        self._made_at, self._slow_seconds = time.monotonic(), 0.0

    async def glance(self) -> Report:
        """What it says at some time after this call. If it is slow or silent, what it last said."""
        too_early = self._begun
        async with self._looking:
            started = time.monotonic()
            has_time = self._slow_seconds < _SLOW_SECONDS + _SLOW_SHARE * (started - self._made_at)
            if self._ended <= too_early and has_time:
                self._begun += 1
                with suppress(TimeoutError):
                    async with asyncio.timeout(_LONGEST_GLANCE):
                        if (report := await self.look()).weights:
                            self._report = report
                if (seconds := time.monotonic() - started) > _QUICK_GLANCE:
                    self._slow_seconds += seconds
                self._ended = self._begun
            return self._report

    async def look(self) -> Report:
        get = partial(self._connection.get, self._url)
        if self._answered:
            # In turn, so that they need no new connection, for which a busy server may have no thread.
            pages = {path: await get(path) for path in self._answered}
        else:
            pages = dict(zip(self._paths, await asyncio.gather(*map(get, self._paths)), strict=True))
            self._answered = [path for path, page in pages.items() if page]
        return _report_in(self._name, *map(pages.get, self._paths))


def _report_in(name: str, models: Any, sglang: Any, llama_cpp: Any, ollama: Any) -> Report:
    listed = _items(models, "data")
    only = listed[0] if len(listed) == 1 else {}
    own = _named(listed, "id", name) or only
    # Other servers fill `root` with the name that they were given.
    has_root = own.get("owned_by") == "vllm" or own.get("root") != own.get("id")
    facts = {
        "root": own.get("root") if has_root else None,
        "parent": _named(listed, "id", own.get("parent")).get("root"),  # the model under an adapter
        "model_path": _value(sglang, "model_path") or _value(llama_cpp, "model_path"),
        "weight_version": _value(sglang, "weight_version"),
        "size": _value(own.get("meta"), "size"),
        "digest": _named(_items(ollama, "models"), "name", name, f"{name}:latest").get("digest"),
    }
    aliases = only.get("aliases")
    names = [only.get("id"), facts["root"], facts["model_path"], *(aliases if isinstance(aliases, list) else ())]
    return Report(
        tuple(f"{key}={value}" for key, value in facts.items() if value not in (None, "")),
        tuple(each for each in names if each and isinstance(each, str)) if only.get("id") else (),
        defaults.of_server(own.get("owned_by"), llama_cpp),
    )


def _names(weights: Weights) -> set[str]:
    return {fact.partition("=")[0] for fact in weights}


def _value(body: Any, key: str) -> Any:
    return body.get(key) if isinstance(body, dict) else None


def _items(body: Any, key: str) -> list[dict[str, Any]]:
    found = _value(body, key)
    return [item for item in found if isinstance(item, dict)] if isinstance(found, list) else []


def _named(items: list[dict[str, Any]], key: str, *names: str | None) -> dict[str, Any]:
    wanted = {str(name).lower() for name in names if name}
    return next((item for item in items if str(item.get(key)).lower() in wanted), {})

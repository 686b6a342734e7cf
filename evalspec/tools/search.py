"""search: the web through SearXNG or Serper, or a local corpus."""

import asyncio
from collections.abc import Iterator
from contextlib import AsyncExitStack, suppress
from functools import partial
from typing import Any

import aiohttp
from yarl import URL

from evalspec.settings.agent import SearchSettings
from evalspec.support import secrets
from evalspec.support.backoff import Backoff
from evalspec.support.errors import EvalspecError, RolloutError, log
from evalspec.tools.base import Context, Function, Tool, sends
from evalspec.tools.calls import CallError, batch_of, batch_schema, cause, run_batch
from evalspec.tools.web.cache import Lookup
from evalspec.tools.web.corpus import Corpus
from evalspec.tools.web.engines import Endpoint, EngineError, Hit, QueryRefused, searxng, serper

ENGINES = {"searxng": searxng, "serper": serper}
SERPER_URL = "https://google.serper.dev/search"
QUERIES_AT_ONCE = 16
LONGEST_QUERY = 1000
RETRY_PAUSES = (0.25, 1.0, 2.0)
DESCRIPTION = "Search {}. Returns the title, URL and a snippet of the top results for each query."
PARAMETERS = batch_schema("query", "The queries to search for.")


class Search(Tool[SearchSettings]):
    def prepare(self) -> None:
        settings = self.settings
        self.servers = [settings.url or self.name]
        self._engine = settings.engine or _implied_engine(settings)
        self._url, self._key_variable = settings.url or "", settings.api_key_env
        if self._engine == "serper":
            self._url, self._key_variable = self._url or SERPER_URL, self._key_variable or "SERPER_API_KEY"
        self._corpus: Corpus | None = None
        if self._engine != "corpus":
            if settings.path:
                raise EvalspecError(f"{self.place('path').text}: only engine: corpus has a path. Remove one of them.")
        elif not settings.path:
            raise EvalspecError(f"{self.place('engine').text}: a corpus needs its file. Add path: corpus.jsonl.")
        elif settings.url or settings.api_key_env:
            raise EvalspecError(f"{self.place('path').text}: a corpus has no url or api_key_env. Remove them.")
        else:
            self._corpus = self.toolbox.corpus = Corpus(settings.path)

    def key(self) -> dict[str, Any]:
        if self._corpus:
            return super().key() | {"engine": "corpus", "path": self._corpus.digest}
        return super().key()

    @property
    def uses_web(self) -> bool:
        return self._corpus is None

    def disclosures(self) -> Iterator[str]:
        if self._corpus:
            yield f"index {self.settings.path} in {self._corpus.folder}, and let the model read it"
        elif not self.toolbox.replays:
            yield sends("searches", self._key_variable, self._url)

    async def open(self, resources: AsyncExitStack) -> list[Function]:
        settings = self.settings
        if self._corpus:
            await self._corpus.open()
            return [Function("search", DESCRIPTION.format("a collection of documents"), PARAMETERS, self._run)]
        address = _search_url(self._url)
        if self.toolbox.cache:
            self.toolbox.cache.search_server = secrets.redact(str(address.with_user(None)))
        variable = None if self.toolbox.replays else self._key_variable
        key = secrets.read_key(variable, "agent.tools.search") if variable else ""
        session = aiohttp.ClientSession(trust_env=True, cookie_jar=aiohttp.DummyCookieJar())
        self._endpoint = Endpoint(await resources.enter_async_context(session), address, key, settings.results)
        self._slots = asyncio.Semaphore(QUERIES_AT_ONCE)
        return [Function("search", DESCRIPTION.format("the web"), PARAMETERS, self._run)]

    async def _run(self, arguments: dict[str, Any], context: Context) -> str:
        return await run_batch(batch_of(arguments, "query"), lambda query: self._search(query, context))

    async def _search(self, query: str, context: Context) -> str:
        settings = self.settings
        if len(query) > LONGEST_QUERY:
            raise CallError(f"a query can have at most {LONGEST_QUERY} characters.")
        if self._corpus:
            matches = await asyncio.to_thread(self._corpus.search, query, settings.results)
            context.found.update(document.id for document, _ in matches)
            hits = [Hit(document.title or document.id, document.url, "", snippet) for document, snippet in matches]
            return _listing(hits)
        if not (cache := self.toolbox.cache):
            return (await self._ask_engine(query)).decode()
        lookup = Lookup("search", query, {"engine": self._engine, "results": settings.results}, cache.search_server)
        return (await cache.get(lookup, partial(self._ask_engine, query), context.cache)).decode()

    async def _ask_engine(self, query: str) -> bytes:
        engine, backoff = self._engine, Backoff(RETRY_PAUSES)
        while True:
            try:
                async with self._slots:
                    return _listing(await ENGINES[engine](self._endpoint, query)).encode()
            except QueryRefused as refusal:
                log.warning(f'search: {engine} refused a query with "{refusal}". The model is told to rephrase it.')
                raise CallError(f"{refusal}. Rephrase the query in plain words, without operators.") from None
            except (EngineError, aiohttp.ClientError, OSError, ValueError) as error:
                failure = RolloutError(f"search: {engine} at {self._endpoint.url} failed: {cause(error).strip()}")
                is_lasting = isinstance(error, EngineError) and error.lasting
            await asyncio.sleep(backoff.pause_after(failure, may_pass=not is_lasting))


def _implied_engine(settings: SearchSettings) -> str:
    if settings.path:
        return "corpus"
    return "serper" if settings.url in (None, SERPER_URL) else "searxng"


def _search_url(text: str) -> URL:
    """Both engines answer at /search, which the setting may leave out."""
    with suppress(ValueError):
        url = URL(text)
        if url.scheme in ("http", "https") and url.host:
            return url.with_path(url.path.rstrip("/").removesuffix("/search") + "/search").with_query(url.query)
    raise EvalspecError("agent.tools.search.url: the server's URL is needed, such as http://127.0.0.1:8888.")


def _listing(hits: list[Hit]) -> str:
    entries = []
    for number, hit in enumerate(hits, 1):
        lines = (f"{number}. {hit.title[:300]}", hit.url[:2000], hit.date[:50], hit.snippet[:1000])
        entries.append("\n".join(filter(None, lines)))
    return "\n\n".join(entries) or "No results. Try fewer or other words."

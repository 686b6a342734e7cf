"""visit: web pages, PDFs and the documents of a corpus, as text or as a second model summarises them."""

import asyncio
import json
import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import AsyncExitStack, aclosing, contextmanager, suppress
from pathlib import Path
from typing import Any

from yarl import URL

from evalspec.core.records import text_of
from evalspec.models.faults import ContextOverflow
from evalspec.models.model import Model
from evalspec.rules.reasoning import strip_reasoning
from evalspec.settings.agent import VisitSettings
from evalspec.support.errors import EvalspecError, RolloutError, log
from evalspec.tools.base import Context, Function, Tool
from evalspec.tools.calls import OFFSET, CallError, Unreachable, batch_of, batch_schema, cause, offset_of, run_batch
from evalspec.tools.documents.formats import Document, Excerpt, excerpt
from evalspec.tools.documents.reader import Reader
from evalspec.tools.prompts import PromptFile
from evalspec.tools.web.cache import Lookup
from evalspec.tools.web.fetch import Downloads
from evalspec.tools.web.guard import Guard

PAGES_AT_ONCE = 64
MAX_CHARS = 20_000
MAX_CHARS_TO_SUMMARISE = 100_000
PARAMETERS = batch_schema(
    "url",
    "The full URLs to read.",
    goal={"type": "string", "description": "What you hope to find there."},
    offset=OFFSET,
)
_SUMMARY_VARIABLES = dict.fromkeys(("page", "goal", "url", "question"), "text")
_SHORTEST_TO_HALVE = 1000
_SITES_TO_TRY = 10


class Visit(Tool[VisitSettings]):
    def prepare(self) -> None:
        settings, self.toolbox.visit = self.settings, self
        self.model: Model | None = None  # that summarises, which the agent gives it
        self._prompt: PromptFile | None = None
        if settings.sampling and not settings.model:
            raise EvalspecError(f"{self.place('sampling').text}: it is for visit's own model. Name one, or remove it.")
        if settings.model or settings.prompt:
            self._prompt = PromptFile(settings.prompt or "summary", self.place("prompt"), _SUMMARY_VARIABLES)
            if not _shows_page(self._prompt):
                raise EvalspecError(
                    f"{self._prompt.path}: the prompt never shows the page, so its summaries would be made up. "
                    "Write {{ page }} in it."
                )

    def key(self) -> dict[str, Any]:
        """Without the summarising model, whose identity the agent adds."""
        key = {name: value for name, value in super().key().items() if name not in ("model", "sampling")}
        return key | {"prompt": self._prompt.source} if self._prompt else key

    @property
    def uses_web(self) -> bool:
        """Beside a corpus, the web is closed but for `allow_hosts`."""
        return self.toolbox.corpus is None or bool(self.settings.allow_hosts)

    def disclosures(self) -> Iterator[str]:
        if self.uses_web and not self.toolbox.replays:
            yield "let the model fetch public pages" + "".join(f", and {host}" for host in self.settings.allow_hosts)

    async def open(self, resources: AsyncExitStack) -> list[Function]:
        self._guard = Guard(self.settings.allow_hosts, self.settings.block_hosts)
        self._downloads, self._slots = Downloads(self._guard, self.settings.timeout), asyncio.Semaphore(PAGES_AT_ONCE)
        if self.uses_web:
            self._reader = await resources.enter_async_context(aclosing(Reader("trafilatura", "pypdf")))
        subject = "documents that a search has found" if self.toolbox.corpus else "web pages or PDFs"
        result = "what each says about your goal" if self._prompt else "the text of each, with its tables and links"
        return [Function("visit", f"Read {subject}. Returns {result}.", PARAMETERS, self._run)]

    @property
    def has_reached_a_site(self) -> bool:
        return self._downloads.has_reached_a_site or not self.uses_web

    async def try_sites(self, addresses: Iterable[str]) -> None:
        """Asks a few of these sites for a page, only to learn whether any can be reached."""
        by_site: dict[URL, URL] = {}
        for address in () if self.toolbox.replays else addresses:
            with suppress(ValueError, IndexError):
                url = URL(address)
                if not self.toolbox.corpus or self._guard.allows(url):
                    by_site.setdefault(url.origin(), url)
            if len(by_site) == _SITES_TO_TRY:
                break
        tries = (self._downloads.fetch(url, Path(os.devnull)) for url in by_site.values())
        await asyncio.gather(*tries, return_exceptions=True)

    async def _run(self, arguments: dict[str, Any], context: Context) -> str:
        offset = offset_of(arguments)
        goal = str(arguments.get("goal") or "").strip() or context.question
        max_chars = self.settings.max_chars or (MAX_CHARS_TO_SUMMARISE if self._prompt else MAX_CHARS)

        async def visit(address: str) -> str:
            page = await self._read(address, offset, max_chars, context)
            return await self._summary(page, address, goal, context) if self._prompt else page.with_note()

        return await run_batch(batch_of(arguments, "url"), visit)

    async def _read(self, address: str, offset: int, max_chars: int, context: Context) -> Excerpt:
        corpus = self.toolbox.corpus
        if corpus and (document := corpus.find(address)):
            try:
                page = excerpt([f"{document.title}\n\n{document.text}".strip()], offset, max_chars)
            except ValueError as error:
                raise CallError(f"it cannot be read: {error}.") from None
            context.found.add(document.id)
            return page
        try:
            url = URL(address)
            if corpus and not self._guard.allows(url):
                raise CallError("there is no such document. Give the URL of a search result.")
            self._guard.check(url)
        except (ValueError, IndexError) as error:  # yarl raises both
            raise CallError(f"it could not be fetched: {cause(error)}.") from None

        # Pages wait for a reader on disk, so that memory does not grow with their size or number.
        async with self._slots:
            with _scratch_file() as path:
                try:
                    download = await self._download(url, path, context)
                except Unreachable:
                    context.has_unreached = True
                    raise
                return await self._reader.read(download, offset, max_chars, self.settings.timeout)

    async def _download(self, url: URL, path: Path, context: Context) -> Document:
        """The cache holds a page as it came, so that every offset and max_chars reads the same one."""
        if not self.toolbox.cache:
            return await self._downloads.fetch(url, path)

        async def download() -> bytes:
            with _scratch_file() as own_path:  # other rollouts may wait for this download after ours has ended
                page = await self._downloads.fetch(url, own_path)
                return json.dumps([page.kind, page.url, page.charset]).encode() + b"\n" + own_path.read_bytes()

        # What a redirect may lead to depends on the guard's lists.
        hosts = {"allow_hosts": sorted(self.settings.allow_hosts), "block_hosts": sorted(self.settings.block_hosts)}
        lookup = Lookup("visit", str(url.with_fragment(None)), hosts)
        stored = await self.toolbox.cache.get(lookup, download, context.cache)
        self._downloads.has_reached_a_site = True  # also if another job has fetched it for this one
        header, _, body = stored.partition(b"\n")
        path.write_bytes(body)
        return Document(str(path), *json.loads(header))

    async def _summary(self, page: Excerpt, url: str, goal: str, context: Context) -> str:
        assert self._prompt and self.model and context.ask
        while True:
            content = self._prompt.render(page=page.text, goal=goal, url=url, question=context.question)
            try:
                reply = await context.ask(self.model, [{"role": "user", "content": content}])
                break
            except ContextOverflow:
                if len(page.text) <= _SHORTEST_TO_HALVE:
                    raise
                page = page.shortened(len(page.text) // 2)
        summary = strip_reasoning(text_of(reply.message)).strip()
        if not summary or reply.ending == "refusal":
            # The reply is stored, so to fail here would fail on every later run too.
            log.warning("visit: its model refused some pages or wrote nothing, so the agent read those pages itself.")
            return page.shortened(MAX_CHARS).with_note()
        return summary + page.note


def _shows_page(prompt: PromptFile) -> bool:
    """Whether two pages of one length give different prompts, which merely naming the variable does not ensure."""
    one, other = (prompt.render(**_SUMMARY_VARIABLES | {"page": line * 500}) for line in ("An oak.\n", "To sea.\n"))
    return one != other


@contextmanager
def _scratch_file() -> Iterator[Path]:
    try:
        with tempfile.TemporaryDirectory(prefix="evalspec-", ignore_cleanup_errors=True) as folder:
            yield Path(folder, "page")
    except OSError as error:
        raise RolloutError(f"visit: this machine could not fetch or keep a page: {cause(error)}") from None

"""`model.batch`: sends another provider's requests in batches, so that `send` takes as long as its batch does."""

from collections.abc import Awaitable
from contextlib import AsyncExitStack

import msgspec

from evalspec.core.records import Reply, Request
from evalspec.models.batch_queue import BatchQueue
from evalspec.models.batches import Line
from evalspec.models.faults import RETRIED, Fault, Kind
from evalspec.models.provider import HTTP_SETTINGS, Body, ModelSetup, Provider, RunContext
from evalspec.models.providers import make_provider
from evalspec.models.providers.compatible import Compatible, cut_at, reply_behind
from evalspec.models.sampling import RequestSettings
from evalspec.models.shortening import check_whole
from evalspec.support.errors import EvalspecError, RolloutError
from evalspec.support.jsonio import digest
from evalspec.support.secrets import redact

# How many batches may fail a request before it is an error.
_MOST_TRIES = 3


class Batch(Provider):
    ignores = (*HTTP_SETTINGS, "model.stream", "model.rpm")
    is_batch = True

    def __init__(self, setup: ModelSetup) -> None:
        setup = setup.with_settings(stream=None, rpm=None)
        super().__init__(setup)
        direct = make_provider(setup.with_settings(batch=False))
        has_other_api = setup.settings.api == "messages" or setup.settings.provider == "http"
        if has_other_api or not (isinstance(direct, Compatible) and direct.is_remote):
            raise EvalspecError(
                f'{setup.place}: {setup.key}.batch uses OpenAI\'s Batch API, which does not serve "{setup.name}". '
                f"Remove {setup.key}.batch."
            )
        if len(direct.urls) > 1:
            raise EvalspecError(f"{setup.place}: a batch goes to one service. Give {setup.key} one base_url.")
        self._direct = direct
        self.urls, self.url_setting, self.key_variable = direct.urls, direct.url_setting, direct.key_variable
        self.takes_images, self.takes_tools = direct.takes_images, direct.takes_tools
        self._queue: BatchQueue | None = None  # until it joins a run

    def disclosure(self) -> str:
        return f"{self._direct.disclosure()}, as files for its Batch API"

    def prepare(self) -> None:
        self._direct.prepare()

    def join(self, run: RunContext) -> None:
        self._queue = BatchQueue(self._direct, run)

    async def open(self, resources: AsyncExitStack) -> None:
        await self._direct.open(resources)
        if self._queue:
            self._queue.open(resources)

    def send_ahead(self, request: Request, settings: RequestSettings) -> Awaitable[object]:
        """Once this is done, `send` has the request's first outcome at hand."""
        assert self._queue
        return self._queue.put(digest(request.key), self._direct.write(request, settings, {})[0], settings.adjusted)

    async def send(self, request: Request, settings: RequestSettings, url: str) -> Reply:
        if not (self._queue and request.key):  # a ping or a smoke test, which must not take hours
            return await self._direct.send(request, settings, url)
        body, stops = self._direct.write(request, settings, {})
        tries = 0
        while True:
            outcome = await self._queue.outcome_of(digest(request.key), body, settings.adjusted)
            # The failure of a request with other settings says nothing of this one.
            if outcome.line is None or (outcome.line.has_failed and outcome.adjusted != settings.adjusted):
                continue
            try:
                reply = self._read(outcome.line, body, outcome.adjusted)
                check_whole(request.messages, reply.usage)
                return cut_at(stops, reply)
            except Fault as fault:
                if fault.kind not in RETRIED:
                    raise
                # The usual policy would take the failures for an overload, and go on in ever smaller batches.
                tries += 1
                if tries == _MOST_TRIES:
                    raise RolloutError(redact(f"{fault} (in {tries} batches)")) from None

    def _read(self, line: Line, sent: Body, adjusted: tuple[str, ...]) -> Reply:
        if line.response is None:
            error = line.error or {}
            if error.get("code") == "batch_cancelled":
                raise RolloutError("its batch was cancelled")
            raise Fault(Kind.PASSING, f"its batch did not run it: {error.get('message') or error.get('code')}")
        try:
            body = self._direct.connection.parse(line.response.status_code, {}, bytes(line.response.body))
            reply = self._direct.read(body, sent)
        except Fault as fault:
            reply = reply_behind(fault, sent)
        usage = msgspec.structs.replace(reply.usage, batched=reply.usage)
        origin = msgspec.structs.replace(reply.origin, adjusted=adjusted)
        return msgspec.structs.replace(reply, usage=usage, origin=origin)

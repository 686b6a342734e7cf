"""A model as its callers see it: one reply per call, under one retry policy."""

import asyncio
import random
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from evalspec import jsonio
from evalspec.errors import EvalspecError, RolloutError, log
from evalspec.halt import Halt, Halted
from evalspec.models.apis import APIS, Body
from evalspec.models.faults import ContextOverflow, Fault, Kind, fault_of
from evalspec.models.pool import Pool, Server
from evalspec.models.sampling import Sampling
from evalspec.models.transport import Response, Transport
from evalspec.models.watch import Watch
from evalspec.records import Message, Origin, Usage, estimate_tokens, text_of
from evalspec.secrets import redact

_FIRST_BACKOFF = 0.25
_LONGEST_BACKOFF = 20.0
_RETRIED = (Kind.PASSING, Kind.OVERLOAD, Kind.TIMEOUT, Kind.UNREACHABLE)


class Reply(NamedTuple):
    """`ending` is answer, truncated or refusal. An outside agent also gives the `transcript` that led to it."""

    message: Message
    ending: str
    usage: Usage
    origin: Origin
    seconds: float
    transcript: list[Message] | None = None


@dataclass(frozen=True)
class Policy:
    concurrency: int
    timeout: float
    retries: int
    outage: float


class Model:
    """`key` is the block of the spec that names it, model or judge.model, for messages."""

    def __init__(
        self, key: str, block: dict[str, Any], transport: Transport, sampling: Sampling, policy: Policy, halt: Halt
    ) -> None:
        self.key, self.block, self.transport, self.sampling = key, block, transport, sampling
        self.concurrency = min(policy.concurrency, transport.slots or policy.concurrency)
        self.pool = Pool(transport.urls, self.concurrency)
        self.watch = Watch(key, block, self.pool, sampling, policy.outage, halt)
        self.on_usage: Callable[[Usage], None] = lambda usage: None
        self._policy, self._halt = policy, halt
        self._api = APIS[block["api"]]
        self._spacing = 60 / block["rpm"] if "rpm" in block else 0
        self._next_start = 0.0
        self._jitter = random.Random()

    @property
    def identity(self) -> list[str | None]:
        """What makes it the same model. URLs, keys and limits do not."""
        return [self.block["name"], self.block.get("label"), self.block["api"]]

    async def complete(
        self, messages: list[Message], question: str, tools: list[Body] | None = None, extra: Body | None = None
    ) -> Reply:
        """The next turn, or RolloutError if there is none. Calls with one `question` go to one server."""
        self.watch.asked(question)
        tries = 0
        avoid: Server | None = None
        while True:
            sent = self.sampling.sent
            body = self._api.write(messages, {"model": self.block["name"], **sent, **(extra or {})}, tools or [])
            server, outcome = await self._queue(body, question, avoid)
            if not isinstance(outcome, Fault):
                self.watch.replied()
                self.on_usage(outcome.usage)
                return outcome
            if outcome.kind is Kind.REFUSED and self.sampling.adjust(str(outcome), sent):
                continue
            # A server that cannot be reached is not this sample's failure, so it uses up no try.
            tries += outcome.kind is not Kind.UNREACHABLE
            last = outcome.kind not in _RETRIED or tries > self._policy.retries
            self.watch.failed(outcome, server, question, last=last)
            if last:
                message = redact(f"{outcome} (tried {tries} times)" if tries > 1 else str(outcome))
                raise (ContextOverflow if outcome.kind is Kind.OVERFLOW else RolloutError)(message)
            avoid = server if tries > 2 else None
            if not server.down or all(other.down for other in self.pool.servers):
                await self._back_off(outcome, tries or min(server.refused_connections, 3))

    async def ping(self, server: Server) -> str | None:
        """Send one tiny request. Raises EvalspecError for what would stop a run, and returns any other fault."""
        body = self._api.write([{"role": "user", "content": "Reply with OK."}], {"model": self.block["name"]}, [])
        await self.transport.start()
        outcome = await self._send(server, body)
        if not isinstance(outcome, Fault):
            return None
        if problem := self.watch.diagnosis(outcome, server):
            raise EvalspecError(problem)
        return redact(str(outcome))

    async def _queue(self, body: Body, question: str, avoid: Server | None) -> tuple[Server, Reply | Fault]:
        self._halt.check()
        await self.pool.gate.enter()
        try:
            server = self.pool.server_for(question, avoid)
            await server.gate.enter()
            try:
                if not self.transport.started:
                    await self._start()
                if self._spacing:
                    start = max(self._next_start, time.monotonic())
                    self._next_start = start + self._spacing
                    await self._halt.sleep(start - time.monotonic())
                self._halt.check()
                outcome = await self._send(server, body)
                if not isinstance(outcome, Fault):
                    server.replied()
                elif outcome.kind in _RETRIED:
                    server.failed(outcome)
                return server, outcome
            finally:
                server.gate.leave()
        finally:
            self.pool.gate.leave()

    async def _start(self) -> None:
        self._halt.check()
        try:
            await self.transport.start()
        except EvalspecError as error:
            self._halt.fail(error)
            raise Halted from None

    async def _send(self, server: Server, body: Body) -> Reply | Fault:
        started = time.monotonic()
        try:
            async with asyncio.timeout(self._policy.timeout):
                response = await self.transport.post(server.url, self._api.path, body)
            return self._read(response, server, body, time.monotonic() - started)
        except TimeoutError:
            message = f"no reply within the timeout of {self._policy.timeout:g} s"
            if not self.transport.repeatable:
                raise RolloutError(message) from None
            return Fault(Kind.TIMEOUT, message)
        except Fault as fault:
            return fault

    def _read(self, response: Response, server: Server, request: Body, seconds: float) -> Reply:
        try:
            body = jsonio.loads(response.body)
        except ValueError:
            body = response.body[:2000].decode(errors="replace")
        if response.status != 200 or not isinstance(body, dict) or body.get("error") or body.get("object") == "error":
            raise fault_of(response.status, response.headers, body)
        try:
            message, ending = self._api.read(body)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise Fault(Kind.PASSING, f"HTTP 200, but no usable reply ({error!r}): {str(body)[:200]}", 200) from None
        origin = Origin(server.shown, str(body.get("model") or ""), self.sampling.adjusted)
        transcript = None if self.transport.repeatable else body.get("transcript")
        return Reply(message, ending, _usage(body.get("usage"), request, message), origin, seconds, transcript)

    async def _back_off(self, fault: Fault, tries: int) -> None:
        if fault.wait > 30:
            log.info(f"The server of {self.key} asks for a wait of {fault.wait:.0f} s.")
        backoff = min(_LONGEST_BACKOFF, _FIRST_BACKOFF * 2 ** min(tries - 1, 10))
        await self._halt.sleep(max(fault.wait * self._jitter.uniform(1, 1.1), backoff * self._jitter.uniform(0.5, 1)))


def _usage(reported: Any, request: Body, message: Message) -> Usage:
    if isinstance(reported, dict):
        read = reported.get("prompt_tokens", reported.get("input_tokens"))
        written = reported.get("completion_tokens", reported.get("output_tokens"))
        total = reported.get("total_tokens")
        if isinstance(read, int) and isinstance(total, int):
            written = max(total - read, written if isinstance(written, int) else 0)  # Gemini's thinking is only there
        if isinstance(read, int) and isinstance(written, int):
            return Usage(1, read, written)
    return Usage(1, unmetered=1, estimated=estimate_tokens(str(request)) + estimate_tokens(text_of(message)))

"""A model as its callers see it: one reply per call, under one retry policy."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable
from typing import Any

from msgspec.structs import replace

from evalspec.core.finish_reasons import CUT_SHORT, PAUSED
from evalspec.core.halt import Halt, Halted
from evalspec.core.records import Origin, Reply, Request, Usage, text_of
from evalspec.models import structured
from evalspec.models.faults import NO_HOST, RETRIED, ContextOverflow, Fault, Kind, PromptTooLong, UnusableReply
from evalspec.models.pool import Pool, Server
from evalspec.models.provider import Body, Provider
from evalspec.models.sampling import RequestSettings, Sampling
from evalspec.models.usage import usage_of
from evalspec.models.watch import Watch
from evalspec.settings import Settings
from evalspec.support import limits
from evalspec.support.errors import EvalspecError, RolloutError, log
from evalspec.support.secrets import redact

# One try at a call, on the given server. It raises Fault if it fails.
Attempt = Callable[[Request, Server], Awaitable[Reply]]

_FIRST_BACKOFF = 0.25
_LONGEST_BACKOFF = 20.0
_TRIES_BEFORE_MOVING = 3
# A reply that was cut while the model wrote it may be billed, and will likely be as long the next time.
_MOST_CUT_TRIES = 3
# A passing fault counts as such a cut if it took this many seconds, by its status. 0 is a dropped connection.
_SECONDS_TO_CUT = {504: 0, 524: 0, 0: 1}
_SECONDS_TO_CUT_OTHERWISE = 20
_MOST_PAUSES = 10
PING = "Reply with OK."
PING_SECONDS = 20


class Model:
    """`key` is the block of the spec that names it, model or judge.model, for messages."""

    def __init__(self, provider: Provider, sampling: Sampling, halt: Halt, run: Settings, concurrency: int) -> None:
        self.provider, self.sampling = provider, sampling
        self.key, self.settings = provider.setup.key, provider.setup.settings
        self.concurrency = min(concurrency, provider.slots or concurrency)
        if provider.is_batch:
            self.concurrency = limits.BATCHED_AT_ONCE
        self.pool = Pool(provider.urls or [""], self.concurrency, self.settings.rpm)
        outage = run.outage if provider.is_remote else 0  # nobody else will restart a server of ours
        expects_overflow = self.key == "model" and run.grading.overflow == "wrong"
        self.watch = Watch(provider, self.pool, sampling, outage, halt, self.ping, expects_overflow)
        self.ping_row: dict[str, Any] | None = None  # for a provider whose requests are made from the row
        self.structured: Body | None = None  # the `extra` of its requests, if they ask for JSON of a given schema
        self._retries, self._halt = run.retries, halt
        self._jitter = random.Random()
        self._starting = asyncio.Lock()

    @property
    def identity(self) -> list[Any]:
        return self.provider.identity()

    def use_pool(self, pool: Pool) -> None:
        """Share another model's limits on the same servers. Only before the first request."""
        self.pool = self.watch.pool = pool

    async def complete(self, request: Request) -> Reply:
        """The next turn, or RolloutError if there is none."""
        if request.path:
            return await self._with_retries(request, self._post)
        self.ping_row = request.row
        reply = await self._with_retries(request, self._send)
        if self._halt.interrupted and self.provider.runs_user_code and not text_of(reply.message).strip():
            raise Halted  # Ctrl-C also ends the processes that the user's function started
        return await self._continue(request, reply) if reply.ending == PAUSED else reply

    def was_cut_by_default(self, ending: str | None, text: str, usage: Usage, origin: Origin | None) -> bool:
        """Whether a stored reply was cut by a cap that the user never set, and so must not stand for the model."""
        cap = self.sampling.default_cap
        return cap is not None and ending == "truncated" and cap.has_cut_stored(text, usage, origin)

    async def check(self, server: Server) -> Fault | None:
        """The opening ping. It also finds out whether the model must be asked for JSON in a simpler way."""
        fault = await self.ping(server, self.structured)
        if fault and self.structured and (fault.kind is Kind.REFUSED or structured.is_about_format(str(fault))):
            fault = await self.ping(server)
            if not fault:
                self.sampling.accepted = structured.with_schema_in_prompt(self.sampling.accepted)
        if fault and fault.kind is Kind.REFUSED and "sampling" not in self.provider.ignores:
            return await self._confirmed(fault, server)
        return fault

    async def _confirmed(self, refusal: Fault, server: Server) -> Fault | None:
        """A ping lacks the spec's settings, which a server may insist on. Refused with them too, nothing will pass."""
        if self.watch.diagnosis(refusal, server):
            return refusal
        request = Request([{"role": "user", "content": PING}], "")
        try:
            await self._halt.unless_halted(self._try(request, server, self._send))
        except Fault as fault:
            if fault.kind is Kind.REFUSED and not self.watch.diagnosis(fault, server):
                fault.advice = f'It refuses even "{PING}" Check the name and the settings of {self.key}.'
            return None if fault.kind is Kind.UNUSABLE else fault
        return None

    async def ping(self, server: Server, extra: Body | None = None) -> Fault | None:
        """Send one tiny request, which tells a fault of the server or its key from that of a sample."""
        request = Request([{"role": "user", "content": PING}], "", extra=extra, row=self.ping_row)

        def attempt(request: Request, server: Server) -> Awaitable[Reply]:
            return self.provider.send(request, self.sampling.for_ping, server.url)

        try:
            await self._halt.unless_halted(self._try(request, server, attempt, has_row=self.provider.uses_row))
        except Fault as fault:
            return None if fault.kind is Kind.FILTERED else fault
        return None

    async def start(self) -> None:
        """Raises Halted if it cannot be started, or if the run is halted first: a download can take minutes."""
        async with self._starting:
            self._halt.check()
            if not self.provider.started:
                try:
                    await self._halt.unless_halted(self.provider.start())
                except EvalspecError as error:
                    self._halt.fail(error)
                    raise Halted from None

    async def _with_retries(self, request: Request, attempt: Attempt) -> Reply:
        """Calls about one question go to one server, for its prefix cache."""
        question = request.question
        self.watch.asked(question)
        tries = cuts = 0
        avoid: Server | None = None
        while True:
            self._halt.check()
            await self.pool.gate.enter()
            try:
                server = self.pool.server_for(question, avoid)
                is_trial = server.down and self.pool.is_up  # of a server that has left the pool
                reply = await self._try(request, server, attempt, has_row=True)
                self.watch.replied()
                return reply
            except Fault as error:
                fault = error
            finally:
                self.pool.gate.leave()
            is_cut = _is_cut(fault)
            is_last = tries >= self._retries or (is_cut and cuts + 1 >= _MOST_CUT_TRIES)
            is_lost = await self.watch.failed(fault, server, question, is_last=is_last)
            if not (is_lost or is_trial):  # which are not this sample's failures, and use up no try
                tries, cuts = tries + 1, cuts + is_cut
            if fault.kind not in RETRIED or tries > self._retries or cuts >= _MOST_CUT_TRIES:
                raise self._give_up(fault, question, tries)
            has_failed_enough = tries >= min(_TRIES_BEFORE_MOVING, max(self._retries, 1)) or cuts > 1
            avoid = server if is_lost or has_failed_enough else None
            if not (server.down and self.pool.is_up):
                doublings = min(server.refused_connections or 3, 3) if is_lost else 0
                await self._back_off(fault, tries + doublings)

    async def _try(self, request: Request, server: Server, attempt: Attempt, *, has_row: bool = False) -> Reply:
        """One try, once the server has room for it."""
        if not self.provider.started:
            await self.start()
        await server.gate.enter()
        try:
            if self.pool.rpm:
                await self._halt.sleep(self.pool.take_turn())
            self._halt.check()
            number = server.sent = server.sent + 1
            started = time.monotonic()
            try:
                reply = await attempt(request, server)
            except Fault as fault:
                fault.seconds = time.monotonic() - started
                fault.is_private = has_row and self.provider.setup.is_private
                if fault.kind in RETRIED:
                    server.failed(fault, number)
                raise
            server.replied()
            return reply
        finally:
            server.gate.leave()

    async def _send(self, request: Request, server: Server) -> Reply:
        """A default of ours that the model refuses is given up, which uses up no try."""
        settings = self.sampling.accepted
        cap = None if request.extra and "max_tokens" in request.extra else self.sampling.default_cap
        room = cap.tokens if cap else 0
        while True:
            started = time.monotonic()
            try:
                sent = _with_room(settings, room) if cap else settings
                reply = await self.provider.send(structured.as_accepted(request, settings), sent, server.url)
                if settings.adjusted:
                    self.sampling.accepted = settings
                break
            except Fault as fault:
                if fault.kind is Kind.FILTERED:
                    message = {"role": "assistant", "content": None, "refusal": str(fault)}
                    reply = Reply(message, "refusal", Usage(requests=1), Origin(), 0)
                    break
                if fault.kind is Kind.REFUSED and (other := self._simpler(str(fault), request, settings)):
                    settings = other
                elif cap and (less := cap.lowered(room, fault)):
                    room = less
                else:
                    raise
                await self._halt.sleep(self.pool.take_turn())
        if reply.ending in ("truncated", CUT_SHORT):
            reply = self._cut_off(reply, request, room)
        origin = replace(reply.origin, url=server.shown, adjusted=reply.origin.adjusted or settings.adjusted)
        return replace(reply, origin=origin, seconds=time.monotonic() - started)

    def _simpler(self, refusal: str, request: Request, tried: RequestSettings) -> RequestSettings | None:
        complaints = [refusal]
        if NO_HOST in refusal:  # which names no setting, so those that matter least go first
            sent = {*tried.values, *(request.extra or ())}
            complaints = [name for name in ("stop", "response_format", "temperature") if name in sent]
        for complaint in complaints:
            other = self.sampling.without_default(complaint, tried) or structured.simpler(complaint, request, tried)
            if other:
                return other
        return None

    def _cut_off(self, reply: Reply, request: Request, room: int) -> Reply:
        """Raises Fault if the cap that cut it was ours, of `room` tokens."""
        if not (room and (cap := self.sampling.default_cap)):
            return replace(reply, ending="truncated")
        stops = (request.extra or {}).get("stop", ())
        if reply.ending == "truncated" and cap.has_cut(room, text_of(reply.message), reply.usage, stops):
            advice = f"Set {self.key.removesuffix('model')}sampling.max_tokens to the most that a reply may take."
            problem = f"the reply was cut off at evalspec's default of {room:,} tokens"
            raise Fault(Kind.UNUSABLE, problem, advice=advice, usage=reply.usage)
        return replace(reply, ending="truncated", origin=replace(reply.origin, defaults=(f"max_tokens={room}",)))

    async def _post(self, request: Request, server: Server) -> Reply:
        """Any other call of the server's API. One that gives no `choices`, such as /tokenize, costs nothing."""
        started = time.monotonic()
        body = await self.provider.post(server.url, request.path, request.extra or {})
        usage = usage_of(body.get("usage"), request.extra, {}) if "choices" in body else Usage()
        origin = Origin(server.shown, str(body.get("model") or ""))
        return Reply(body, "answer", usage, origin, time.monotonic() - started)

    async def _continue(self, request: Request, reply: Reply) -> Reply:
        """Send a paused turn back until it ends. Its parts make one reply."""
        for _ in range(_MOST_PAUSES):
            more = await self._with_retries(replace(request, messages=[*request.messages, reply.message]), self._send)
            blocks = more.message.get("blocks") or [{"type": "text", "text": text_of(more.message)}]
            message = more.message | {"blocks": [*reply.message.get("blocks", ()), *blocks]}
            reply = replace(more, message=message, usage=reply.usage + more.usage, seconds=reply.seconds + more.seconds)
            if reply.ending != PAUSED:
                return reply
        cap = self.sampling.default_cap
        return self._cut_off(replace(reply, ending=CUT_SHORT), request, cap.tokens if cap else 0)

    def _give_up(self, fault: Fault, question: str, tries: int) -> RolloutError:
        message = f"{fault} (tried {tries} times)" if tries > 1 else str(fault)
        if _is_cut(fault):
            message += f". {self.watch.advice_on_cuts}"
            self.watch.gave_up_on_cut(fault, question)
        elif fault.advice:
            message += f". {fault.advice}"
        if fault.kind is Kind.UNUSABLE:
            return UnusableReply(message, fault.usage)
        if fault.is_context_limit and self.key == "model":
            return PromptTooLong(
                redact(f"the prompt is too long (grading.overflow=wrong counts that as wrong): {message}")
            )
        return (ContextOverflow if fault.kind is Kind.OVERFLOW else RolloutError)(redact(message))

    async def _back_off(self, fault: Fault, tries: int) -> None:
        if fault.wait > 30:
            log.info(f"The server of {self.key} asks for a wait of {fault.wait:.0f} s.")
        backoff = min(_LONGEST_BACKOFF, _FIRST_BACKOFF * 2 ** min(tries - 1, 10))
        await self._halt.sleep(max(fault.wait * self._jitter.uniform(1, 1.1), backoff * self._jitter.uniform(0.5, 1)))


def _with_room(settings: RequestSettings, tokens: int) -> RequestSettings:
    if settings.values.get("max_tokens", tokens) == tokens:
        return settings
    return settings._replace(values=settings.values | {"max_tokens": tokens})


def _is_cut(fault: Fault) -> bool:
    """Whether our timeout or a gateway's ended the request while the model was at work on it."""
    if fault.kind is Kind.PASSING:
        return fault.seconds >= _SECONDS_TO_CUT.get(fault.status, _SECONDS_TO_CUT_OTHERWISE)
    return fault.kind is Kind.TIMEOUT

"""Watches a model's faults for those that no retry will cure, and stops the run for them."""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable

from evalspec.core.halt import Halt
from evalspec.core.summary import Status
from evalspec.models.faults import RETRIED, Fault, Kind
from evalspec.models.pool import Pool, Server
from evalspec.models.provider import Provider
from evalspec.models.sampling import Sampling
from evalspec.support.errors import EvalspecError, cause_of, log
from evalspec.support.secrets import redact

# When this many questions all fail in the same way, so will the rest.
FIRST_QUESTIONS = 8
# When this many questions fail with no reply in between, the server is pinged to see if it is to blame.
_FAILURES_BEFORE_PING = 3
# No sample's content brings these about.
_ACCOUNT_STATUSES = (401, 402, 407, 429)
# What a proxy gives while the server behind it restarts. 0 is a dropped connection.
_GATEWAY_STATUSES = (0, 502, 503, 504)
_NAMES_RESPONSES_API = re.compile(r"v1/responses|responses api|responses endpoint", re.IGNORECASE)


class Watch:
    """`proven`: the model has answered, in this run or an earlier one.

    With `expects_overflow`, a prompt that is too long is a result, however many there are.
    """

    def __init__(
        self,
        provider: Provider,
        pool: Pool,
        sampling: Sampling,
        outage: float,
        halt: Halt,
        ping: Callable[[Server], Awaitable[Fault | None]],
        expects_overflow: bool,
    ) -> None:
        self.proven = False
        self._expects_overflow = expects_overflow
        self._provider, self.pool, self._sampling = provider, pool, sampling
        self._key, self._model = provider.setup.key, provider.setup.settings
        self._title = f'{self._key} "{provider.setup.name}"'
        self._outage, self._halt, self._ping = outage, halt, ping
        self._answered = self._is_lost = False
        self._first_refusals: dict[str, tuple[Fault, Server] | None] = {}
        # The questions that have failed since the last reply, and those of them that were given up as cut.
        self._failing: set[str] = set()
        self._cut: set[str] = set()
        self._silent_since: float | None = None
        self._pinging = asyncio.Lock()

    def asked(self, question: str) -> None:
        if not self.proven and len(self._first_refusals) < FIRST_QUESTIONS:
            self._first_refusals.setdefault(question, None)

    def replied(self) -> None:
        self.proven = self.pool.was_reached = self._answered = True
        self.pool.lost_since = None
        if self._failing or self._cut:
            self._forget_failures()
            self._cut.clear()

    async def failed(self, fault: Fault, server: Server, question: str, *, is_last: bool) -> bool:
        """True if the server is lost, so that the sample is not to blame. Raises Halted if the fault ends the run."""
        self._failing.add(question)
        self.pool.was_reached |= fault.kind is not Kind.UNREACHABLE
        if fault.kind not in RETRIED:
            await self._refused(fault, server, question)
            return False
        if fault.status == 429 and not is_last:
            return False
        self._silent_since = self._silent_since or self.pool.lost_since or time.monotonic()
        if fault.kind is Kind.UNREACHABLE:
            if all(other.refused_connections > 1 for other in self.pool.servers):
                self._fail(None if self.pool.was_reached else self.diagnosis(fault, server))
                self._wait_for_server(fault)
            return True
        is_from_gateway = fault.status in _GATEWAY_STATUSES and fault.kind is not Kind.TIMEOUT
        may_be_restarting = is_last and self._answered and is_from_gateway

        def needs_ping() -> bool:
            return self._is_overdue() or (may_be_restarting and len(self._failing) >= _FAILURES_BEFORE_PING)

        was_lost = self._is_lost
        ping_fault = await self._ping_if(needs_ping, server)
        if ping_fault and ping_fault.kind in RETRIED:
            self._wait_for_server(fault)
            return may_be_restarting
        return may_be_restarting and was_lost

    @property
    def advice_on_cuts(self) -> str:
        if "model.stream" in self._provider.ignores:
            return "Check the server, and raise timeout if replies take long."
        if self._model.stream:
            return f"With {self._key}.stream, timeout counts silence. Raise it, or a gateway's own limit."
        return f"If replies take long, set {self._key}.stream=true so that no gateway cuts them, or raise timeout."

    def gave_up_on_cut(self, fault: Fault, question: str) -> None:
        """Stop the run once it happens to all, since each of those tries may be billed."""
        self._cut.add(question)
        if len(self._cut) < FIRST_QUESTIONS:
            return
        problem = redact(f"{self._title} finished none of its last {len(self._cut)} replies: {fault.shown}. ")
        if self.proven:
            self._halt.stop(Status.INCOMPLETE, problem + self.advice_on_cuts)
        else:
            self._halt.fail(EvalspecError(problem + self.advice_on_cuts))

    def diagnosis(self, fault: Fault, server: Server) -> str | None:
        """The cause and the fix, if a fault that any request would meet is one for the user to correct."""
        fix = self._fix_for(fault)
        return redact(f"{self._title} at {server.shown}: {fault.shown}. {fix}") if fix else None

    def refusal_of_all(self, *, at_end: bool = False) -> str | None:
        """The problem, if each of the first questions was refused for one reason. At a run's end, fewer will do."""
        refusals = [refusal for refusal in self._first_refusals.values() if refusal]
        reasons = {fault.advice or cause_of(str(fault)) for fault, _ in refusals}
        if self.proven or len(refusals) < len(self._first_refusals) or len(reasons) != 1:
            return None
        fault, server = refusals[0]
        problem = self.diagnosis(fault, server)
        fewest = FIRST_QUESTIONS
        if at_end and fault.kind not in (Kind.OVERFLOW, Kind.UNUSABLE):
            fewest = 1 if problem else 2
        if len(refusals) < fewest:
            return None
        fix = "Shorten the prompt, or lower max_tokens" if fault.kind is Kind.OVERFLOW else "Correct what this names"
        if fault.is_context_limit and self._key == "model":
            fix += " (or set grading.overflow=wrong to count such prompts as wrong)"
        cause = f"{self._title} refused each of the first {len(refusals)} samples: {fault.shown}"
        return problem or redact(f"{cause}. {fix}, then repeat the command.")

    def _fix_for(self, fault: Fault) -> str | None:
        key, variable = self._key, self._provider.key_variable
        if fault.advice:
            return fault.advice
        if fault.status == 407:
            return "Put the proxy's user and password in the proxy variable, or name this host in no_proxy."
        if fault.kind is Kind.SPENT:
            return "The quota or credit is spent. Add more, or wait, then repeat the command to continue."
        if fault.kind is Kind.UNREACHABLE:
            return f"Start the server, or correct {self._provider.url_setting} and any proxy variables."
        if self._needs_responses_api(fault):
            return f"It takes this request only on the Responses API. Set {key}.api=responses."
        if fault.kind is Kind.NO_MODEL or fault.status in (404, 405):
            name = self._model.name
            cause = f'It does not know "{name}", which may have been retired, or the URL is wrong (most end in /v1).'
            if key == "judge.model":
                return (
                    f"{cause} For a current judge at OpenAI, add judge=default-judge to the command. For one on your "
                    "own server, add judge=NAME judge.model.base_url=http://127.0.0.1:8000/v1, with its name and URL."
                )
            return f"{cause} Name another with {key}=NAME, and its server with {key}.base_url=URL."
        if fault.kind is Kind.BAD_KEY or fault.status == 403:
            if variable:
                return f"Check the key in {variable}."
            if self._model.headers:
                return f"Check {key}.headers, or set {key}.api_key_env=VARIABLE."
            return f"No key was sent: set {key}.api_key_env=VARIABLE."
        if 300 <= fault.status < 400:
            return f"Redirects are not followed. Set {self._provider.url_setting} to the server's own address."
        if fault.kind is Kind.REFUSED and (setting := self._sampling.refused_setting(str(fault))):
            return f"It refuses {setting}. Remove it from {key.removesuffix('model')}sampling."
        return None

    def _needs_responses_api(self, fault: Fault) -> bool:
        is_other_api = self._model.api in ("chat", "completions")
        return is_other_api and fault.kind not in RETRIED and bool(_NAMES_RESPONSES_API.search(str(fault)))

    async def _refused(self, fault: Fault, server: Server, question: str) -> None:
        if fault.is_context_limit and self._expects_overflow:
            self._first_refusals.pop(question, None)
            return
        is_setting = fault.kind is Kind.REFUSED and self._sampling.refused_setting(str(fault))
        is_wrong_spec = not self._answered and (is_setting or self._needs_responses_api(fault))
        if fault.status in _ACCOUNT_STATUSES or is_wrong_spec:
            self._fail(self.diagnosis(fault, server))
        if question in self._first_refusals:
            self._first_refusals[question] = fault, server
            self._fail(self.refusal_of_all())
        if fault.kind is not Kind.UNUSABLE and self._fix_for(fault):
            # A filter can give a 403 or 404 for one prompt, and a refusal can quote a prompt about API keys.
            enough = _FAILURES_BEFORE_PING if fault.kind is Kind.REFUSED else 1
            ping_fault = await self._ping_if(lambda: len(self._failing) >= enough, server)
            if ping_fault and ping_fault.kind not in RETRIED:
                self._fail(self.diagnosis(ping_fault, server))

    async def _ping_if(self, is_needed: Callable[[], bool], server: Server) -> Fault | None:
        """Ping the server to tell an outage from a bad sample. One at a time, since the first may settle it for all."""
        if not is_needed():
            return None
        async with self._pinging:
            fault = await self._ping(server) if is_needed() else None
            if not fault:
                self.pool.lost_since = None
                self._forget_failures()
            return fault

    def _forget_failures(self) -> None:
        self._failing.clear()
        self._silent_since, self._is_lost = None, False

    def _is_overdue(self) -> bool:
        return self._silent_since is not None and time.monotonic() - self._silent_since >= self._outage

    def _wait_for_server(self, fault: Fault) -> None:
        is_news = self.pool.lost_since is None
        self.pool.lost_since = self.pool.lost_since or self._silent_since
        if self._is_overdue():
            advice = f" {self.advice_on_cuts}" if fault.kind is Kind.TIMEOUT else ""
            problem = redact(f"{self._key} gave no reply for {self._outage:g} s: {fault.shown}.{advice}")
            self._halt.stop(Status.INCOMPLETE, problem)
        elif self._silent_since and not self._is_lost:
            self._is_lost = True
            if is_news:
                waiting = f"Waiting up to {self._outage:g} s for it."
                log.warning(redact(f"The server of {self._key} is lost: {fault.shown}. {waiting}"))

    def _fail(self, problem: str | None) -> None:
        if problem:
            self._halt.fail(EvalspecError(problem))
            self._halt.check()

"""Watches a model's faults for those that no retry will cure, and stops the run for them."""

import re
import time
from typing import Any

from evalspec.errors import EvalspecError, log
from evalspec.halt import Halt
from evalspec.models.faults import Fault, Kind
from evalspec.models.pool import Pool, Server
from evalspec.models.sampling import Sampling
from evalspec.secrets import redact

FIRST_QUESTIONS = 8
# So many questions in a row that fail every try show a lost server, not bad samples.
_LOST_AFTER = 8


class Watch:
    """`proven` is set once the model is known to answer, in this run or an earlier one."""

    def __init__(self, key: str, block: dict[str, Any], pool: Pool, sampling: Sampling, outage: float, halt: Halt):
        self.proven = False
        self._key, self._block, self._pool, self._sampling = key, block, pool, sampling
        self._outage, self._halt = outage, halt
        self._reached = False
        self._first: dict[str, str | None] = {}
        self._refusal = ""
        self._failing_since: float | None = None
        self._given_up: set[str] = set()
        self._warned = False

    def asked(self, question: str) -> None:
        if not self.proven and len(self._first) < FIRST_QUESTIONS:
            self._first.setdefault(question, None)

    def replied(self) -> None:
        self.proven = self._reached = True
        if self._failing_since is not None:
            self._failing_since, self._warned = None, False
            self._given_up.clear()

    def failed(self, fault: Fault, server: Server, question: str, *, last: bool) -> None:
        """Raises Halted if the fault ends the run."""
        self._reached |= fault.kind is not Kind.UNREACHABLE
        all_gone = all(other.refused_connections > 1 for other in self._pool.servers)
        problem = self.diagnosis(fault, server)
        if problem and (fault.kind is not Kind.UNREACHABLE or (all_gone and not self._reached)):
            self._halt.fail(EvalspecError(problem))
            self._halt.check()
        if fault.kind is Kind.REFUSED and question in self._first:
            self._first[question] = re.sub(r"\S*\d\S*", "", str(fault)) + str(fault.status)
            self._refusal = str(fault)
            self.check_refusals(FIRST_QUESTIONS)
        elif fault.kind not in (Kind.REFUSED, Kind.OVERFLOW):
            self._check_outage(fault, question if last else None, all_gone)

    def diagnosis(self, fault: Fault, server: Server) -> str | None:
        """The cause and the fix, if the fault is one for the user to correct."""
        key, name = self._key, self._block["name"]
        variable = self._block.get("api_key_env") or (None if "base_url" in self._block else "OPENAI_API_KEY")
        if fault.kind is Kind.BAD_KEY:
            fix = f"Check the key in {variable}." if variable else f"No key was sent: set {key}.api_key_env=VARIABLE."
        elif fault.kind is Kind.SPENT:
            fix = "The quota or credit is spent. Add more, or wait, then repeat the command to continue."
        elif fault.kind is Kind.UNREACHABLE:
            fix = f"Start the server, or correct {key}.base_url and any proxy variables."
        elif fault.kind is Kind.NO_MODEL or (fault.status in (404, 405) and not self.proven):
            fix = (
                f'It does not know "{name}", which may have been retired, or the URL is wrong (most end in /v1). '
                f"Name another with {key}=NAME, and its server with {key}.base_url=URL."
            )
        elif fault.kind is Kind.REFUSED and (setting := self._sampling.refused_setting(str(fault))):
            fix = f"It refuses {setting}. Remove it from {key.removesuffix('model')}sampling."
        else:
            return None
        return redact(f'{key} "{name}" at {server.shown}: {fault}. {fix}')

    def check_refusals(self, at_least: int) -> None:
        """Stop if every one of the first questions was refused, and for one reason."""
        reasons = set(self._first.values())
        if not self.proven and len(self._first) >= at_least and len(reasons) == 1 and None not in reasons:
            self._halt.fail(
                EvalspecError(
                    redact(
                        f'{self._key} "{self._block["name"]}" refused each of the first {len(self._first)} samples: '
                        f"{self._refusal}. Correct the setting that this names, then repeat the command."
                    )
                )
            )

    def _check_outage(self, fault: Fault, given_up: str | None, all_gone: bool) -> None:
        now = time.monotonic()
        self._failing_since = self._failing_since or now
        if given_up:
            self._given_up.add(given_up)
        if all_gone and not self._warned:
            self._warned = True
            log.warning(f"The server of {self._key} cannot be reached. Waiting up to {self._outage:g} s for it.")
        if (all_gone or len(self._given_up) >= _LOST_AFTER) and now - self._failing_since >= self._outage:
            self._halt.stop("incomplete", redact(f"{self._key} gave no reply for {self._outage:g} s: {fault}."))

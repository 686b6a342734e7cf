"""What the two ways of testing code share: a program of tests, and a list of cases."""

import re
import shutil
from collections.abc import Awaitable, Callable, Iterable
from contextlib import AsyncExitStack, suppress
from functools import partial
from typing import TypeVar

from evalspec.core.halt import Halted
from evalspec.grading.setup import Resource, TemplateSetup
from evalspec.rules.source import imported_packages
from evalspec.sandbox import Ending, Outcome
from evalspec.sandbox.bubblewrap import MISSING
from evalspec.sandbox.pool import processors
from evalspec.support.errors import EvalspecError, log

OUTPUT_BYTES = 2000
_IMPORT_SECONDS = 60
# So many answers may wait for a processor before slow programs hold up the requests.
_WAITING_ANSWERS = 64
# A solution may count on these. Any other name may be one that the model made up.
_USUAL_PACKAGES = {"numpy", "scipy", "pandas", "sympy", "networkx", "sortedcontainers", "matplotlib", "sklearn"}
_MISSING_PACKAGE = re.compile(r"No module named '(\w+)'")

Result = TypeVar("Result")


class Sandboxed(Resource):
    """`seconds` is the CPU time of one program."""

    def __init__(self, setup: TemplateSetup, seconds: float) -> None:
        self._sandbox, self._halt, self._seconds = setup.take_sandbox(), setup.halt, seconds
        self._is_open = False
        self._needs: dict[str, tuple[str, str]] = {}  # programs that must run, with what fails if not, and the fix
        self._tried: set[str] = set()
        self._is_lacking: dict[str, bool] = {}  # by package
        if setup.dry and not self._sandbox.prefix and not shutil.which("bwrap"):
            log.warning(MISSING)
        setup.workers = processors() + _WAITING_ANSWERS

    def disclosures(self) -> Iterable[str]:
        yield f"run the model's code, and code from the data, {self._sandbox.description}"

    async def open(self, stack: AsyncExitStack) -> None:
        if not self._is_open:
            await self._sandbox.open(stack)
            self._is_open = True
        for program, (what, fix) in list(self._needs.items()):
            if program not in self._tried:
                outcome = await self._sandbox.run(program, seconds=_IMPORT_SECONDS)
                if outcome.ending != Ending.FINISHED:
                    raise EvalspecError(f"{what} fails in the sandbox ({outcome.reason}). {fix}")
                self._tried.add(program)

    async def lacking_package(self, code: str, reason: str) -> str | None:
        """A usual package that failed code imports in vain. The `reason` need not show it, as in a thread."""
        for package in sorted(_USUAL_PACKAGES & imported_packages(code)):
            if package in _MISSING_PACKAGE.findall(reason) or await self._lacks(package):
                return package
        return None

    async def _lacks(self, package: str) -> bool:
        if package not in self._is_lacking:
            search = f"import importlib.util\nprint(importlib.util.find_spec({package!r}))"
            outcome = await self._unless_interrupted(partial(self._sandbox.run, search, seconds=_IMPORT_SECONDS))
            self._is_lacking[package] = outcome.output == "None\n"
        return self._is_lacking[package]

    async def _unless_interrupted(self, run: Callable[[], Awaitable[Result]]) -> Result:
        """Ctrl-C ends the program. A spent budget does not, since it is free."""
        with suppress(Halted):
            self._halt.check()
            return await self._halt.unless_halted(run())
        if self._halt.interrupted or self._halt.error:
            raise Halted
        return await run()


def reason_of(outcome: Outcome) -> str:
    """How the program ended, and then what it printed, as a terminal would have shown it."""
    printed = outcome.output.rstrip() + ("\n[the rest is cut]" if outcome.is_cut else "")
    return "\n\n".join(filter(None, [outcome.reason, printed, outcome.traceback.rstrip()]))

"""The errors a user sees. Each message gives the place, the cause and the fix."""

import difflib
import importlib
import logging
import re
from collections.abc import Iterable
from types import ModuleType

log = logging.getLogger("evalspec")

MOST_PROBLEMS_SHOWN = 30
UNTRUSTED_CERTIFICATE = (
    "If it comes from an unknown certificate authority (CA), such as a company's own, "
    "set SSL_CERT_FILE to a PEM file with that CA's certificate."
)
# A word with a digit in it, or a request's id that happens to have none. The status in "HTTP 500" is not one.
_ID_OR_NUMBER = re.compile(r"(?<!HTTP )(?<![\w-])(?:[\w-]*\d|req_|msg_|resp_|chatcmpl-)[\w-]*(?:[.,]\d\w*)*")


class EvalspecError(Exception):
    """A bad spec, data file, argument or credential. `problems` has one message per mistake."""

    def __init__(self, *problems: str) -> None:
        self.problems = list(dict.fromkeys(problems))
        super().__init__(*self.problems)

    def __str__(self) -> str:
        hidden = len(self.problems) - MOST_PROBLEMS_SHOWN
        return "\n".join(self.problems[:MOST_PROBLEMS_SHOWN] + ([f"... and {hidden:,} more."] if hidden > 0 else []))


class RolloutError(Exception):
    """One rollout got no answer, or its judge no reply. It is recorded, never scored, and tried again next run."""


def cause_of(message: str) -> str:
    """What messages have in common that differ only in an id or a number."""
    return _ID_OR_NUMBER.sub("#", message[:1000])


def did_you_mean(word: object, options: Iterable[object], otherwise: str = "") -> str:
    """The fix for a misspelt name: the closest option, else the fix `otherwise`, else all options."""
    names = {str(option).lower(): str(option) for option in options}
    if close := difflib.get_close_matches(str(word).lower(), names, n=1, cutoff=0.7):
        return f'Did you mean "{names[close[0]]}"?'
    return otherwise or f"Use one of: {', '.join(names.values())}."


def require(module: str, extra: str) -> ModuleType:
    """Import a module that comes with an extra, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise EvalspecError(
            f'{module} cannot be imported ({error}). It comes with the "{extra}" extra: '
            f'in a clone of evalspec, run  pip install ".[{extra}]"'
        ) from None

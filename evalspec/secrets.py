"""Keeps keys out of everything that is written or printed."""

import os
import re

from evalspec.errors import EvalspecError

_SECRET_NAME = re.compile(r"KEY|TOKEN|SECRET|PASSWORD", re.IGNORECASE)
_IN_URL = re.compile(r"(://)[^/\s@]{1,500}(?=@)|([?&][\w-]{0,30}(?:key|token|secret|sig)=)[^&\s\"']+", re.IGNORECASE)
# Anything shorter is a placeholder such as "EMPTY", and masking it would garble ordinary words.
_SHORTEST = 8

_read: set[str] = set()


def read_key(variable: str, place: str) -> str:
    """The key in an environment variable. `place` names the setting that asks for it."""
    key = os.environ.get(variable, "").strip()
    if not key:
        raise EvalspecError(f"{place}: the environment variable {variable} is not set. Run: export {variable}=YOUR_KEY")
    if not (key.isascii() and key.isprintable()):
        raise EvalspecError(f"{place}: {variable} holds a line break or a non-ASCII character. Paste the key again.")
    _read.add(key)
    return key


def redact(text: str) -> str:
    """The text with keys masked: those we read, those in the environment, and credentials inside URLs."""
    keys = _read | {value.strip() for name, value in os.environ.items() if _SECRET_NAME.search(name)}
    for key in sorted((key for key in keys if len(key) >= _SHORTEST), key=len, reverse=True):
        text = text.replace(key, "***")
    return _IN_URL.sub(r"\1\2***", text)

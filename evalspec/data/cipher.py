"""The ciphers with which benchmarks keep their questions away from crawlers."""

import base64
import hashlib
from collections.abc import Callable
from itertools import cycle

KEYS: dict[str, Callable[[bytes], bytes]] = {
    "sha256-xor": lambda canary: hashlib.sha256(canary).digest(),
    "xor": lambda canary: canary,
}


def decrypt(cell: str, canary: str, method: str) -> str:
    """The text of a base64 cell that was XORed with a key made from the canary. Raises ValueError with the cause."""
    if not canary:
        raise ValueError("the canary is empty")
    try:
        encrypted = base64.b64decode("".join(cell.split()), validate=True)
    except ValueError:
        raise ValueError("it is not base64, so it may be plain text already") from None
    key = KEYS[method](canary.encode("utf-8"))
    try:
        return bytes(a ^ b for a, b in zip(encrypted, cycle(key))).decode("utf-8")
    except UnicodeDecodeError:
        raise ValueError(f"{method} does not turn it into UTF-8 text, so the canary or the method is wrong") from None

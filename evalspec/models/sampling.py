"""A request's generation settings, and what becomes of them when a model refuses one."""

import re
from typing import Any

_UNSUPPORTED = re.compile(
    r"unsupported|not support|n't support|only the default|not allowed|not permitted|deprecated|unrecognized|unknown"
    r"|invalid temperature|may only be set"
)
# The completions API would otherwise stop after 16 tokens.
_COMPLETION_TOKENS = 512


class Sampling:
    """`wanted` is what the spec asks for. `sent` lacks our defaults that the model refused; `adjusted` lists those."""

    def __init__(self, block: dict[str, Any], api: str, temperature: float) -> None:
        defaults = {"temperature": temperature} | ({"max_tokens": _COMPLETION_TOKENS} if api == "completions" else {})
        own = {key: value for key, value in block.items() if key != "extra"}
        self._users = own | (block.get("extra") or {})
        self.wanted = {key: value for key, value in (defaults | own).items() if value is not None}
        if "temperature" in self.wanted:
            self.wanted["temperature"] = float(self.wanted["temperature"])  # 0 and 0.0 are one request
        self.wanted |= block.get("extra") or {}
        self.sent = self.wanted
        self.adjusted: tuple[str, ...] = ()

    def adjust(self, refusal: str, sent: dict[str, Any]) -> bool:
        """Give up the default that a refusal names, if the request had it. True if it is worth asking again."""
        refusal = refusal.lower()
        if "max_tokens" in sent and "max_completion_tokens" in refusal and _UNSUPPORTED.search(refusal):
            if "max_tokens" in self.sent:
                self.sent = {"max_completion_tokens" if k == "max_tokens" else k: v for k, v in self.sent.items()}
                self.adjusted += ("max_tokens sent as max_completion_tokens",)
            return True
        if "temperature" in sent and "temperature" in refusal and "temperature" not in self._users:
            if "temperature" in self.sent:
                self.sent = {key: value for key, value in self.sent.items() if key != "temperature"}
                self.adjusted += ("temperature left out",)
            return True
        return False

    def refused_setting(self, refusal: str) -> str | None:
        """The user's own setting that a refusal names."""
        named = (key for key in self._users if re.search(rf"""['"`]{re.escape(key)}['"`]""", refusal))
        return next(named, None) if _UNSUPPORTED.search(refusal.lower()) else None

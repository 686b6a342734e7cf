"""A request's generation settings, and what becomes of them when a model refuses one."""

import re
from typing import Any, NamedTuple

_UNSUPPORTED = re.compile(
    r"unsupported|not support|n't support|only the default|not allowed|not permitted|deprecated|unrecognized|unknown"
    r"|invalid temperature|may only be set"
)
# The completions API would otherwise stop after 16 tokens.
_COMPLETION_TOKENS = 512


class Settings(NamedTuple):
    """What a request carries. `adjusted` says how that differs from what was wanted."""

    values: dict[str, Any]
    adjusted: tuple[str, ...] = ()


class Sampling:
    """`wanted` is what the spec asks for, and `accepted` what the model takes: that, less the defaults it refused."""

    def __init__(self, block: dict[str, Any], api: str, temperature: float) -> None:
        defaults = {"temperature": temperature} | ({"max_tokens": _COMPLETION_TOKENS} if api == "completions" else {})
        own = {key: value for key, value in block.items() if key != "extra"}
        self._extra = block.get("extra") or {}
        self._users = {key for key, value in own.items() if value is not None} | set(self._extra)
        self.wanted = {key: value for key, value in (defaults | own).items() if value is not None}
        # 1 and 1.0 make one request.
        self.wanted |= {key: float(self.wanted[key]) for key in ("temperature", "top_p") if key in self.wanted}
        self.wanted |= self._extra
        self.accepted = Settings(self.wanted)

    @property
    def sent(self) -> dict[str, Any]:
        return self.accepted.values

    def without_default(self, refusal: str, tried: Settings) -> Settings | None:
        """The settings to try next, if a refusal names a default of ours. They are accepted once they get a reply."""
        refusal, (values, adjusted) = refusal.lower(), tried
        if "max_tokens" in values and "max_tokens" not in self._extra and "max_completion_tokens" in refusal:
            renamed = {"max_completion_tokens" if key == "max_tokens" else key: value for key, value in values.items()}
            return Settings(renamed, (*adjusted, "max_tokens sent as max_completion_tokens"))
        if "temperature" in values and "temperature" not in self._users and _names(refusal, "temperature"):
            rest = {key: value for key, value in values.items() if key != "temperature"}
            return Settings(rest, (*adjusted, "temperature left out"))
        return None

    def refused_setting(self, refusal: str) -> str | None:
        """The user's own setting that a refusal names."""
        named = (key for key in sorted(self._users) if _names(refusal, f"""['"`]{re.escape(key)}(?=['"`])"""))
        return next(named, None) if _UNSUPPORTED.search(refusal.lower()) else None


def _names(refusal: str, pattern: str) -> bool:
    """Some servers quote the whole request back. A key in such a copy is not what they complain of."""
    return bool(re.search(rf"""{pattern}(?!\\?['"]\s*:)""", refusal))

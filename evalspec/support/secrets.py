"""Keeps keys out of everything that is written or printed."""

import functools
import hashlib
import html
import json
import os
import re
from collections.abc import Iterable, Mapping
from typing import Any
from urllib.parse import quote, quote_plus, unquote

from evalspec.support.errors import EvalspecError

SECRET_NAME = re.compile(r"(?:KEY|TOKEN|SECRET|PASSWORD|AUTH|AUTHORIZATION)(?![A-Z])", re.IGNORECASE)
_ENDS_AS_SECRET = re.compile(rf"{SECRET_NAME.pattern}\Z", re.IGNORECASE)
_WORD = re.compile(r"[A-Z]?[a-z]{0,15}\d{0,4}")
# Azure Functions calls its key "code".
_KEY_PARAMETER = r"[\w-]{0,30}(?:key|token|secret|password|sig|signature)=|code=(?=[^&\s]{20})"
_IN_URL = re.compile(rf"(://)[^/\s@]{{1,500}}(?=@)|([?&](?:{_KEY_PARAMETER}))[^&\s\"']+", re.IGNORECASE)
_MASKED = re.compile(r"\A\*\*\*\Z|://\*\*\*@|[?&](?:[^\s=&]+=)?\*\*\*(?:&|\Z)|[?&][\w-]+=\*\*\*|://\S*/\*\*\*")
# Anything shorter is a placeholder such as "EMPTY", and masking it would garble ordinary words.
_SHORTEST = 8
# In a reply it takes more: a shorter key may be a word such as "anything", and masking that would change an answer.
SHORTEST_IN_REPLY = 16
# What a variable puts into a body, a path or a command is no placeholder. Below this it is a number or a version.
_SHORTEST_HIDDEN = 4

_URL = re.compile(r"://[^?\s]*\?(?P<query>.+)")
_URL_PATH = re.compile(r"://[^/?\s]*(?P<path>/[^?#\s]*)")
# The blocks of a spec that are passed on as they are, and where a key's name tells that its value is a secret.
_PASSED_ON = {"extra", "headers", "request", "tools"}

_read: set[str] = set()
# What the spec put from the environment into a body, a URL's path or a command, and the variable of each.
_hidden: dict[str, str] = {}
_url_parts: dict[str, str] = {}  # the parts of URLs that came from the environment, each with its mask
_url_values: set[str] = set()


def read_key(variable: str, place: str) -> str:
    """The key in an environment variable. `place` names the setting that asks for it."""
    key = os.environ.get(variable, "").strip()
    if not key:
        raise EvalspecError(f"{place}: the environment variable {variable} is not set. Run: export {variable}=YOUR_KEY")
    if not (key.isascii() and key.isprintable()):
        raise EvalspecError(f"{place}: {variable} holds a line break or a non-ASCII character. Paste the key again.")
    _read.add(key)
    return key


def read_address(variable: str) -> str:
    """The URL in an environment variable, or no text. From now on, a token in its path is masked."""
    url = os.environ.get(variable, "").strip().rstrip("/")
    _hide_in_path(url, variable, url)
    return url


@functools.cache
def _is_secret_name(name: str) -> bool:
    return bool(SECRET_NAME.search(name))


def _named_as_secrets(variables: Mapping[str, str]) -> dict[str, str]:
    return {name: variables[name].strip() for name in variables if _is_secret_name(name)}


def keys_in(variables: Mapping[str, str]) -> set[str]:
    return {key for key in _named_as_secrets(variables).values() if len(key) >= _SHORTEST}


def may_be_key(name: str, value: str) -> bool:
    """Words, as in application/json or a link in AUTH_URL, may be part of an answer, unless they are named as a key."""
    is_words = all(map(_WORD.fullmatch, re.split(r"[ ./:@;=,_-]", value)))
    return not is_words or value in _read or bool(_ENDS_AS_SECRET.search(name))


def named_keys() -> set[str]:
    """What to mask in a tool's result: only what the spec names, since any other variable may hold a common word."""
    return {key for key in _read if len(key) >= _SHORTEST} | hidden_values(in_reply=True)


def long_keys() -> set[str]:
    """Of the spec and the environment, for a text in which a short value is likelier a word of its own."""
    keys = named_keys() | {value for name, value in _named_as_secrets(os.environ).items() if may_be_key(name, value)}
    return {key for key in keys if len(key) >= SHORTEST_IN_REPLY}


def hidden_values(*, in_reply: bool) -> set[str]:
    """Those given to `hide`, in the forms in which a server could echo them."""
    values = [value for value, name in _hidden.items() if _can_mask(value, name, in_reply=in_reply)]
    return {form for value in values for form in _forms(value)}


def _can_mask(value: str, variable: str, *, in_reply: bool) -> bool:
    """A plain word or number, such as a language, may be part of an answer, unless its variable is named as a key."""
    if SECRET_NAME.search(variable):
        return len(value) >= _SHORTEST or not (in_reply or value.isdecimal()) or not _is_plain(value)
    return len(value) >= SHORTEST_IN_REPLY or (len(value) >= _SHORTEST and not (in_reply and _is_plain(value)))


def _is_plain(value: str) -> bool:
    return value.replace(" ", "").isalpha() or value.isdecimal()


@functools.cache
def _forms(value: str) -> set[str]:
    forms = {value, quote(value), quote(value, safe=""), quote_plus(value), html.escape(value), repr(value)[1:-1]}
    for _ in range(2):  # an error's JSON may quote the request's
        forms |= {json.dumps(form, ensure_ascii=only)[1:-1] for form in forms for only in (True, False)}
    return forms | {form.replace("/", "\\/") for form in forms}


def hide(variable: str) -> None:
    """From now on, masks this variable's value. A file's path is no secret, and a tool's results may need it."""
    value = os.environ.get(variable, "").strip()
    is_path = os.path.isabs(value) and os.path.exists(value)  # noqa: PTH110, PTH117 (which never raise)
    if len(value) >= _SHORTEST_HIDDEN and not is_path:
        _hidden[value] = variable


def hide_variables(path: tuple[str, ...], setting: str, variables: Iterable[str]) -> None:
    """From now on, masks the secrets that these environment variables put into the setting at a path of the spec."""
    for variable in variables:
        value = os.environ.get(variable, "").strip()
        if value and value in setting:
            if SECRET_NAME.search(variable):
                _read.add(value)
            if _is_body_or_command(path):
                hide(variable)
            _hide_in_url(setting, value)
            _hide_in_path(setting, variable, value)


def _is_body_or_command(path: tuple[str, ...]) -> bool:
    return "extra" in path or "command" in path


def _hide_in_path(setting: str, variable: str, value: str) -> None:
    if not (url := _URL_PATH.search(setting)):
        return
    secrets = [value] if value in url["path"] and len(value) >= _SHORTEST_HIDDEN else []
    if url[0] in value:  # of a whole URL, only what looks like a token
        secrets = [step for step in url["path"].split("/") if re.fullmatch(r"(?=.*\d)[\w-]{20,}", step)]
    path = url["path"]
    for secret in secrets:
        _hidden[secret] = variable
        # Two deployments behind one host must still have different addresses, or one's answers would serve the other.
        path = path.replace(secret, f"***{hashlib.sha256(secret.encode()).hexdigest()[:4]}")
    if secrets:
        start = url[0].removesuffix(url["path"]).rpartition("@")[2]
        for written, masked in ((url["path"], path), (url["path"].rstrip("/"), path.rstrip("/"))):
            _url_parts[start + written] = start + masked


def mask(text: str, keys: Iterable[str]) -> str:
    for key in sorted(keys, key=len, reverse=True):
        text = text.replace(key, "***")
    return text


def _hide_in_url(setting: str, value: str) -> None:
    """From now on, masks what a variable's value puts into the query or userinfo of the setting's URL."""
    # A password may hold any character, even one that would end the userinfo.
    if userinfo := re.search(rf"://[^/@\s]*{re.escape(value)}(?::[^/@\s]*)?@", setting):
        _url_parts[userinfo[0]] = "://***@"
        _url_values.add(value)
    if url := _URL.search(setting):
        spans = [found.span() for found in re.finditer(re.escape(value), setting)]
        for part in re.compile("[^&]+").finditer(setting, url.start("query")):
            if any(start < part.end() and part.start() < end for start, end in spans):
                _hide_parameter(part[0])


def _hide_parameter(parameter: str) -> None:
    name, equals, value = parameter.partition("=")
    prefix, value = (name + equals, value) if value else ("", parameter)
    for form in {value, unquote(value), quote(value), quote(value, safe=""), quote_plus(value)}:
        _url_values.add(form)
        for separator in "?&":
            _url_parts[f"{separator}{prefix}{form}"] = f"{separator}{prefix}***"


def url_parts() -> list[str]:
    """The parts of URLs that came from the environment, as a server could echo them."""
    return list(_url_parts)


def redact_urls(text: str) -> str:
    for part in sorted(_url_parts, key=len, reverse=True):
        text = text.replace(part, _url_parts[part])
    return _IN_URL.sub(r"\1\2***", text)


def redact(text: str) -> str:
    """A message with all known keys masked, and any credentials inside URLs."""
    in_urls = {value for value in _url_values if len(value) >= _SHORTEST}
    return mask(redact_urls(text), keys_in(os.environ) | named_keys() | in_urls | hidden_values(in_reply=False))


def without_secrets(value: Any, path: tuple[str, ...] = ()) -> Any:
    """A spec's settings, as they may be saved."""
    if isinstance(value, dict):
        # Keys go in an MCP server's environment and in a model's headers, under any name.
        if path[-2:] in (("mcp", "env"), ("model", "headers")):
            return dict.fromkeys(value, "***")
        return {key: without_secrets(item, (*path, key)) for key, item in value.items()}
    if isinstance(value, list):
        return [without_secrets(item, (*path, "")) for item in value]
    if not isinstance(value, str):
        return value
    name = path[-1]
    if _PASSED_ON.intersection(path[1:-1]) and SECRET_NAME.search(name) and name not in ("key", "api_key_env"):
        return "***"
    if _is_body_or_command(path) and any(secret in value for secret in _hidden):
        return "***"
    if name in ("name", "label"):
        return redact_urls(value)
    return mask(redact_urls(value), named_keys() | long_keys())


def is_masked(text: str) -> bool:
    """Whether a setting is a mask, or a URL whose credentials `redact` has masked."""
    return bool(_MASKED.search(text))

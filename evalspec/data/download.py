"""HTTP downloads with retries, and where each is kept."""

import re
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar
from urllib.parse import unquote

from evalspec.data import hub_access
from evalspec.support import jsonio, limits
from evalspec.support.backoff import Backoff
from evalspec.support.disk import cache_dir
from evalspec.support.errors import UNTRUSTED_CERTIFICATE, EvalspecError, log
from evalspec.support.secrets import redact
from evalspec.version import __version__

if TYPE_CHECKING:
    import httpx2

T = TypeVar("T")

RETRY_PAUSES = (0.3, 1.0, 2.0)
RATE_LIMIT_PAUSES = (1.0, 2.0, 5.0, 15.0, 40.0)
LONGEST_PAUSE = 600
CONNECT_SECONDS = 5
SILENT_SECONDS = 30
USE_LOCAL_FILE = "or download the file yourself and name the local file with data=FILE."


class Unreachable(EvalspecError):
    """No whole answer came."""


class Refused(EvalspecError):
    """The server answered with an error status."""

    def __init__(self, url: str, status: int, headers: Mapping[str, str]) -> None:
        fix = "It limits requests. Try later (on the hub, with HF_TOKEN set)" if status == 429 else "Check the address"
        general = f"{url}: the server answered HTTP {status}. {fix}, {USE_LOCAL_FILE}"
        super().__init__(redact(hub_access.explain(url, status, headers.get("X-Error-Code")) or general))
        self.status = status


def cached_path(url: str) -> Path:
    """Where a download is kept. Only the end of the remote name is used, with nothing that a path gives meaning to."""
    name = unquote(re.split(r"[?#]", url)[0].rpartition("/")[2])
    return cache_dir() / "downloads" / jsonio.digest(url) / (re.sub(r"[^\w.-]", "_", name)[-60:].strip(".") or "file")


def get(url: str, take: Callable[["httpx2.Response"], T], *, known_tag: str = "", is_optional: bool = False) -> T:
    """What `take` makes of the streamed response. It is called again if the connection breaks.

    If the content still has the `known_tag` as its ETag, the response may be a 304.
    If it `is_optional`, there is a copy to fall back on, and a server that takes no connection is not waited for.
    """
    import httpx2

    # httpx2 drops the Authorization header when a redirect leaves the origin.
    headers = {"User-Agent": f"evalspec/{__version__}", "Accept-Encoding": "identity", **hub_access.headers(url)}
    if known_tag:
        headers["If-None-Match"] = known_tag
    timeout = httpx2.Timeout(SILENT_SECONDS, connect=CONNECT_SECONDS)
    backoff, rate_limit_backoff = Backoff(RETRY_PAUSES), Backoff(RATE_LIMIT_PAUSES)
    while True:
        try:
            with httpx2.stream("GET", url, headers=headers, timeout=timeout, follow_redirects=True) as response:
                if response.status_code == 200 or (response.status_code == 304 and known_tag):
                    return take(response)
        except (httpx2.HTTPError, httpx2.InvalidURL, UnicodeError) as error:
            cause = redact(f"{url}: the download failed ({error or type(error).__name__})")
            if "CERTIFICATE_VERIFY_FAILED" in cause:
                raise Unreachable(f"{cause}. {UNTRUSTED_CERTIFICATE}") from None
            failure = Unreachable(f"{cause}. Check the address and the network, {USE_LOCAL_FILE}")
            # Not a timeout, which has been waited for already.
            has_broken = isinstance(error, httpx2.NetworkError | httpx2.RemoteProtocolError)
            is_skipped = is_optional and isinstance(error, httpx2.ConnectError)
            time.sleep(backoff.pause_after(failure, may_pass=has_broken and not is_skipped))
            continue
        refusal = Refused(url, response.status_code, response.headers)
        if refusal.status == 429:
            asked = _asked_wait(response.headers)
            pause = rate_limit_backoff.pause_after(refusal, may_pass=asked <= LONGEST_PAUSE, asked=asked)
            log.info(f"{redact(url)}: the server limits requests, so the next try is in {pause:g} s.")
        else:
            pause = backoff.pause_after(refusal, may_pass=refusal.status >= 500 or refusal.status == 408)
        time.sleep(pause)


def _asked_wait(headers: Mapping[str, str]) -> int:
    # The hub gives the seconds left of its five-minute window, as in  RateLimit: "api";r=0;t=55
    window = re.search(r"\bt\s*=\s*(\d+)", headers.get("RateLimit", ""))
    asked = headers.get("Retry-After", "").strip() or (window[1] if window else "")
    return int(asked) if asked.isdecimal() else 0


def chunks(url: str, response: "httpx2.Response", limit: int) -> Iterator[bytes]:
    announced, size = length(response) or 0, 0
    for chunk in response.iter_bytes():
        size += len(chunk)
        if max(announced, size) > limit:
            raise EvalspecError(
                f"{redact(url)}: the download is larger than the limit of {limit / limits.MB:,g} MB. "
                f"Name a smaller file, {USE_LOCAL_FILE}"
            )
        yield chunk


def length(response: "httpx2.Response") -> int | None:
    length = response.headers.get("Content-Length", "")
    return int(length) if length.isdecimal() else None

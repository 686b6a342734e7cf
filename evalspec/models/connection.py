"""Posts JSON to a model's servers: the key and headers, the proxy, the timeout, and whole or streamed responses."""

import asyncio
import base64
import re
import ssl
import urllib.request
from collections.abc import Mapping
from contextlib import AsyncExitStack, suppress
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit

import aiohttp
import msgspec
from multidict import CIMultiDict
from yarl import URL

from evalspec.models.faults import Fault, Kind, fault_of, is_error
from evalspec.models.provider import ModelSetup
from evalspec.models.streams import Stream
from evalspec.support import jsonio, limits
from evalspec.support.errors import UNTRUSTED_CERTIFICATE, EvalspecError
from evalspec.support.secrets import SHORTEST_IN_REPLY, hidden_values, may_be_key, read_key, redact, url_parts
from evalspec.support.stages import next_stage

_CONNECT_SECONDS = 10
# Servers drop idle connections after about 5 s, and a request that meets the drop would be lost.
_IDLE_SECONDS = 4
# How long a stream gets, after its finish reason, to give its count of tokens.
_SECONDS_FOR_USAGE = 5
_GET_TIMEOUT = aiohttp.ClientTimeout(10)

_encode = msgspec.json.Encoder().encode


class Response(NamedTuple):
    headers: Mapping[str, str]
    body: Any


class Connection:
    def __init__(self, setup: ModelSetup) -> None:
        self.uses_proxy = True
        self.tls: ssl.SSLContext | bool = True
        self._setup = setup
        # Not the session's own headers, which aiohttp also sends to a proxy, in the clear.
        self.headers = CIMultiDict({"Content-Type": "application/json"})
        self._secrets_in_errors: list[bytes] = []
        self._secrets_in_replies: list[bytes] = []
        self._routes: dict[tuple[str, str], tuple[URL, str | None]] = {}

    def authorize(self, urls: list[str], key: str | None, headers: dict[str, str]) -> None:
        """Send these headers and the spec's from now on, and mask their secrets wherever a server echoes them."""
        own = {name: str(value).strip() for name, value in (self._setup.settings.headers or {}).items()}
        self.headers.update(headers)
        self.headers.update(own)
        for name, value in self.headers.items():
            if not (re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII) and value.isprintable()):
                raise EvalspecError(
                    f"{self._setup.place}: the header {name.partition(':')[0]!r} cannot be sent. "
                    "Give a name with no space or colon, and a value on one line."
                )
        if "Authorization" in self.headers and any(urlsplit(url).username is not None for url in urls):
            raise EvalspecError(
                f"{self._setup.place}: the URL holds a password, and an Authorization header is set too. Remove one."
            )
        values = [value for name, value in self.headers.items() if may_be_key(name, value)]
        # Of "Bearer TOKEN", a server may echo the token alone.
        secrets = {key or "", *values, *(value.rpartition(" ")[2] for value in values)}
        secrets.update(url_parts(), *map(_secrets_in, urls))
        in_errors = {secret for secret in (*secrets, *own.values()) if len(secret) >= 8} | hidden_values(in_reply=False)
        in_replies = {secret for secret in secrets if len(secret) >= SHORTEST_IN_REPLY} | hidden_values(in_reply=True)
        self._secrets_in_errors, self._secrets_in_replies = _longest_first(in_errors), _longest_first(in_replies)

    async def open(self, resources: AsyncExitStack) -> None:
        self._session = await resources.enter_async_context(
            aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_IDLE_SECONDS, ssl=self.tls),
                timeout=aiohttp.ClientTimeout(total=None, sock_connect=_CONNECT_SECONDS),
                cookie_jar=aiohttp.DummyCookieJar(),
            )
        )

    async def post(self, url: str, path: str, body: Any, stream: Stream | None = None) -> Response:
        """The JSON of a successful response, which `stream` puts together if it comes as events. Raises Fault."""
        target, proxy = self._routes.get((url, path)) or self._route(url, path)
        await next_stage()
        try:
            async with (
                asyncio.timeout(self._setup.timeout) as timeout,
                self._session.post(
                    target, data=_encode(body), headers=self.headers, proxy=proxy, allow_redirects=False
                ) as response,
            ):
                # A server may ignore the request for a stream.
                if stream and response.status == 200 and "json" not in response.content_type:
                    data = await self._read_stream(response.content, stream, timeout)
                elif response.content.is_eof():
                    data = response.content.read_nowait()
                else:
                    data = await _read_whole(response.content)
        except aiohttp.ClientConnectorCertificateError as error:
            cause = getattr(error.certificate_error, "verify_message", error.certificate_error)
            problem = f"its certificate is not trusted ({cause})"
            raise Fault(Kind.UNREACHABLE, problem, advice=UNTRUSTED_CERTIFICATE) from None
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, aiohttp.ClientHttpProxyError) as error:
            raise Fault(Kind.UNREACHABLE, f"cannot connect ({error})") from None
        except TimeoutError:
            problem = "silence for" if stream else "no reply within"
            raise Fault(Kind.TIMEOUT, f"{problem} the timeout of {self._setup.timeout:g} s") from None
        except (aiohttp.ClientError, OSError) as error:
            raise Fault(Kind.PASSING, f"the connection broke ({type(error).__name__}: {error})") from None
        await next_stage()
        return Response(response.headers, self.parse(response.status, response.headers, data))

    async def get(self, url: str, path: str) -> Any:
        """The JSON at a path that lies beside the server's /v1, or None if there is none."""
        base, proxy = self._route(url, "")
        target = base.with_path(base.path.rstrip("/").removesuffix("/v1") + path, keep_query=True)
        with suppress(aiohttp.ClientError, OSError, TimeoutError, Fault):
            async with self._session.get(
                target, headers=self.headers, proxy=proxy, allow_redirects=False, timeout=_GET_TIMEOUT
            ) as response:
                return self.parse(response.status, response.headers, await _read_whole(response.content))

    async def call(self, method: str, url: str, path: str, **content: Any) -> bytes:
        """The body of any other successful request, which may be a large file. Raises Fault."""
        target, proxy = self._route(url, path)
        headers = {name: value for name, value in self.headers.items() if name != "Content-Type"}
        silence = aiohttp.ClientTimeout(sock_connect=_CONNECT_SECONDS, sock_read=self._setup.timeout)
        try:
            async with self._session.request(
                method, target, headers=headers, proxy=proxy, allow_redirects=False, timeout=silence, **content
            ) as response:
                data = await response.read()
        except (aiohttp.ClientError, OSError) as error:
            raise Fault(Kind.PASSING, f"the connection broke ({type(error).__name__}: {error})") from None
        if not 200 <= response.status < 300:
            raise self.fault(response.status, response.headers, data)
        return data

    async def _read_stream(self, content: aiohttp.StreamReader, stream: Stream, timeout: asyncio.Timeout) -> bytes:
        """The body that the server would have sent without a stream."""
        while not (stream.is_over or stream.is_complete):
            timeout.reschedule(asyncio.get_running_loop().time() + self._setup.timeout)  # so that it counts silence
            stream.feed(await content.readany())
        timeout.reschedule(None)
        if not stream.is_over:
            # All that can be missing now is the usage, and the reply is paid for.
            with suppress(aiohttp.ClientError, OSError, TimeoutError, Fault):
                async with asyncio.timeout(min(_SECONDS_FOR_USAGE, self._setup.timeout)):
                    while not stream.is_over:
                        stream.feed(await content.readany())
        data = _encode(stream.result())
        _check_size(data)
        return data

    def parse(self, status: int, headers: Mapping[str, str], data: bytes) -> Any:
        """The JSON of a successful response. Raises Fault for any other."""
        try:
            body = jsonio.loads(_masked(data, self._secrets_in_replies))
        except ValueError:
            raise self.fault(status, headers, data) from None
        if status not in (200, 201) or is_error(body):
            raise self.fault(status, headers, data)
        return body

    def fault(self, status: int, headers: Mapping[str, str], data: bytes) -> Fault:
        masked = _masked(data, self._secrets_in_errors)
        try:
            return fault_of(status, headers, jsonio.loads(masked))
        except ValueError:
            return fault_of(status, headers, masked[:5000].decode(errors="replace"))

    def _route(self, url: str, path: str) -> tuple[URL, str | None]:
        """Worked out once, since aiohttp's trust_env reads the environment in a thread for every request."""
        target = URL(url)
        if path:
            target = target.with_path(target.path.rstrip("/") + path, keep_query=True)
        self._routes[url, path] = target, proxy_for(url) if self.uses_proxy else None
        return self._routes[url, path]


def _longest_first(secrets: set[str]) -> list[bytes]:
    return [secret.encode() for secret in sorted(secrets, key=len, reverse=True)]


def _masked(data: bytes, secrets: list[bytes]) -> bytes:
    for secret in secrets:
        data = data.replace(secret, b"***")
    return data


async def _read_whole(content: aiohttp.StreamReader) -> bytes:
    body = bytearray()
    while chunk := await content.readany():
        body += chunk
        _check_size(body)
    return bytes(body)


def _check_size(body: bytes | bytearray) -> None:
    if len(body) > limits.REPLY_BYTES:
        raise Fault(Kind.REFUSED, f"the reply is over the limit of {limits.REPLY_BYTES:,} bytes")


def read_model_key(variable: str, setup: ModelSetup) -> str:
    try:
        return read_key(variable, f'{setup.place}: {setup.key} "{setup.name}"')
    except EvalspecError as error:
        other = f"name another model with {setup.key}=NAME"
        if not setup.urls:
            other += f", and its server with {setup.key}.base_url=URL"
        raise EvalspecError(f"{str(error).rstrip('.')}. Or {other}.") from None


def check_urls(urls: list[str], key: str | None, setting: str, place: str) -> None:
    for url in urls:
        try:
            parts = urlsplit(url)
            if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
                raise ValueError("it is no http or https address")
            parts.hostname.encode("idna")
            if parts.username is not None and key:
                raise ValueError("it holds a password, and a key is set too")
            proxy_for(url)
        except ValueError as error:
            raise EvalspecError(redact(f"{place}: {url} cannot be used ({error}). Correct {setting}.")) from None


def proxy_for(url: str) -> str | None:
    """The proxy that the environment names for a URL."""
    parts, proxies = urlsplit(url), urllib.request.getproxies()
    proxy = proxies.get(parts.scheme) or proxies.get("all")
    port = parts.port or (443 if parts.scheme == "https" else 80)
    if not proxy or urllib.request.proxy_bypass(f"{parts.hostname}:{port}"):
        return None
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    with suppress(ValueError):
        found = urlsplit(proxy)
        if found.scheme in ("http", "https") and found.hostname and found.port != 0:
            return proxy
    raise EvalspecError(
        redact(f"The proxy {proxy} is no http or https address. Correct it, or add {parts.hostname} to no_proxy.")
    )


def _secrets_in(url: str) -> list[str]:
    """The credentials in a URL, in the forms in which a server could echo them."""
    parts = urlsplit(url)
    found = [value for name, value in parse_qsl(parts.query) if name.lower().endswith(("key", "token"))]
    if parts.username is not None:
        user, password = unquote(parts.username), unquote(parts.password or "")
        found += [password or user, base64.b64encode(f"{user}:{password}".encode()).decode()]
    return found

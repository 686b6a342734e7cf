"""A loopback web site that also plays SearXNG and Serper.

    with Web({"/keeper": "<p>The lighthouse has 212 steps.</p>"}) as web:
        tools = [{"search": {"url": web.url}}, {"visit": {"allow_hosts": [web.host]}}]

Searches find the pages that share a word with the query. Snippets hold no page text, so only a visit gives an answer.
For Serper, use {"engine": "serper", "url": web.url} and put SERPER_KEY in SERPER_API_KEY.
"""

import json
import re
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

SERPER_KEY = "serper-key-for-tests"


@dataclass
class Reply:
    """`body` is text, bytes, or an iterable of bytes that is sent piece by piece."""

    body: object = ""
    type: str = "text/html; charset=utf-8"
    status: int = 200
    headers: dict = field(default_factory=dict)


@dataclass
class Request:
    method: str
    target: str
    path: str
    query: dict
    headers: object
    body: bytes


def json_reply(value, status=200):
    return Reply(json.dumps(value), "application/json", status)


def redirect(location, **headers):
    return Reply(status=302, headers={"Location": location, **headers})


class Web:
    """`pages` maps a path to HTML, a Reply, or a function from a Request to either. A "/search" page replaces both
    engines. `requests` lists all that arrived."""

    def __init__(self, pages=None):
        self.pages = dict(pages or {})
        self.requests = []

    def __enter__(self):
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.web = self
        self.port = self._server.server_port
        self.host = f"127.0.0.1:{self.port}"
        self.url = f"http://{self.host}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def answer(self, request):
        self.requests.append(request)
        page = self.pages.get(request.path, self.search if request.path == "/search" else Reply("Not here", status=404))
        reply = page(request) if callable(page) else page
        return reply if isinstance(reply, Reply) else Reply(reply)

    def search(self, request):
        return self._serper(request) if request.method == "POST" else self._searxng(request)

    def _searxng(self, request):
        if request.query.get("format") != "json":
            return Reply("<p>Results for people</p>")
        results = [
            {"url": self.url + path, "title": path[1:], "content": f"A page at {path}.", "engines": ["loopback"]}
            for path in self._find(request.query["q"])
        ]
        return json_reply({"query": request.query["q"], "results": results, "answers": [], "unresponsive_engines": []})

    def _serper(self, request):
        if request.headers.get("X-API-KEY") != SERPER_KEY:
            return json_reply({"message": "Unauthorized.", "statusCode": 403}, 403)
        asked = json.loads(request.body)
        organic = [
            {"link": self.url + path, "title": path[1:], "snippet": f"A page at {path}.", "position": position}
            for position, path in enumerate(self._find(asked["q"])[: asked.get("num", 10)], 1)
        ]
        return json_reply({"searchParameters": asked, "organic": organic, "credits": 1})

    def _find(self, query):
        shared = {
            path: len(_words(query) & _words(f"{path} {page if isinstance(page, str) else ''}"))
            for path, page in self.pages.items()
        }
        return sorted((path for path in shared if shared[path]), key=lambda path: -shared[path])


def _words(text):
    return set(re.findall(r"\w+", re.sub(r"<[^>]*>", " ", text).lower()))


class _Server(ThreadingHTTPServer):
    request_queue_size = 256


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(self.command, self.path, url.path, dict(parse_qsl(url.query)), self.headers, sent)
        reply = self.server.web.answer(request)
        body = reply.body.encode() if isinstance(reply.body, str) else reply.body
        length = {"Content-Length": str(len(body))} if isinstance(body, bytes) else {}
        with suppress(ConnectionError):
            self.send_response(reply.status)
            for name, value in {"Content-Type": reply.type, **length, **reply.headers}.items():
                self.send_header(name, value)
            self.end_headers()
            for piece in [body] if isinstance(body, bytes) else body:
                self.wfile.write(piece)

    do_POST = do_GET

    def log_message(self, *_):
        pass

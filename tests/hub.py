"""A Hugging Face hub on loopback, with a second origin in the role of its content network.

with serve_hub(monkeypatch, tmp_path) as hub:
    hub.add("owner/name", "data/test.jsonl", b"...")   # hf://datasets/owner/name/data/test.jsonl
    url = hub.publish("test.csv", b"...")              # a plain URL
"""

import hashlib
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, quote, unquote, urlsplit

from huggingface_hub import constants

PAGE_SIZE = 2


class Hub:
    def __init__(self):
        self.url = self.cdn_url = ""
        self.repos = {}  # repo -> revision -> path -> URL of the content
        self.gated = {}  # repo -> the token that has access
        self.blobs = {}
        self.faults = []  # What the next requests for content get: a status, (status, headers), "cut" or "unsized".
        self.next_pages_at = ""  # the origin of a list's later pages, if it is not the hub's
        self.tagged = False  # whether content comes with an ETag
        self.requests = []  # (URL, Authorization header)

    def publish(self, name, content):
        self.blobs[f"/{name}"] = content
        return f"{self.cdn_url}/{quote(name)}"

    def add(self, repo, path, content, revision="main"):
        location = self.publish(f"blob{len(self.blobs)}", content)
        self.repos.setdefault(repo, {}).setdefault(revision, {})[path] = location

    def answer(self, target, authorization):
        """The hub's status, headers and body."""
        url = urlsplit(target)
        _, owner, name, route, revision, *path = map(unquote, url.path.removeprefix("/api").split("/")[1:])
        repo, path = f"{owner}/{name}", "/".join(path)
        if repo not in self.repos:
            return 404 if authorization else 401, {"X-Error-Code": "RepoNotFound"}, b""
        if revision not in self.repos[repo]:
            return 404, {"X-Error-Code": "RevisionNotFound"}, b""
        files = self.repos[repo][revision]
        if route == "tree":
            return self._tree(url, files, f"{path}/" if path else "")
        if repo in self.gated and authorization != f"Bearer {self.gated[repo]}":
            return 403 if authorization else 401, {"X-Error-Code": "GatedRepo"}, b""
        if path not in files:
            return 404, {"X-Error-Code": "EntryNotFound"}, b""
        return 302, {"Location": files[path]}, b""

    def _tree(self, url, files, folder):
        query = {key: values[0] for key, values in parse_qs(url.query).items()}
        recursive, cursor = query.get("recursive", "false"), int(query.get("cursor", 0))
        kinds = {}
        for parts in (path.removeprefix(folder).split("/") for path in sorted(files) if path.startswith(folder)):
            for depth in range(1, len(parts) + 1 if recursive == "true" else 2):
                kinds[folder + "/".join(parts[:depth])] = "file" if depth == len(parts) else "directory"
        if not kinds:
            return 404, {"X-Error-Code": "EntryNotFound"}, b""
        entries, end = [{"type": kind, "path": path} for path, kind in kinds.items()], cursor + PAGE_SIZE
        link = f'<{self.next_pages_at or self.url}{url.path}?recursive={recursive}&cursor={end}>; rel="next"'
        return 200, {"Link": link} if end < len(entries) else {}, json.dumps(entries[cursor:end]).encode()

    def content(self, target, authorization):
        """The content network's status, headers and body."""
        body = self.blobs.get(unquote(urlsplit(target).path))
        fault = self.faults.pop(0) if self.faults else None
        if isinstance(fault, tuple):
            return *fault, b""
        if body is None or isinstance(fault, int):
            return fault or 404, {}, b""
        if fault == "cut":
            return 200, {"Content-Length": len(body)}, body[: len(body) // 2]
        tag = {"ETag": f'"{hashlib.sha256(body).hexdigest()}"'} if self.tagged else {}
        return 200, tag | ({"Content-Length": None} if fault == "unsized" else {}), body


@contextmanager
def _serve(answer, requests):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append((origin + self.path, self.headers["Authorization"]))
            status, headers, body = answer(self.path, self.headers["Authorization"])
            if "ETag" in headers and headers["ETag"] == self.headers["If-None-Match"]:
                status, body = 304, b""
            self.send_response(status)
            for name, value in {"Content-Length": len(body), **headers}.items():
                if value is not None:
                    self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        origin = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield origin
        finally:
            server.shutdown()


@contextmanager
def serve_hub(monkeypatch, folder):
    """Points the environment at a new hub, with no token and an empty cache in `folder`."""
    hub = Hub()
    with _serve(hub.answer, hub.requests) as hub.url, _serve(hub.content, hub.requests) as hub.cdn_url:
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        monkeypatch.setenv("HF_HOME", str(folder / "hf"))
        monkeypatch.setenv("EVALSPEC_CACHE", str(folder / "cache"))
        for variable in ("HF_TOKEN", "HF_TOKEN_PATH", "HF_PROFILE", "HF_OIDC_RESOURCE", "HUGGING_FACE_HUB_TOKEN"):
            monkeypatch.delenv(variable, raising=False)
        # The client reads its settings when it is imported.
        monkeypatch.setattr(constants, "ENDPOINT", hub.url)
        monkeypatch.setattr(constants, "HF_TOKEN_PATH", str(folder / "hf/token"))
        monkeypatch.setattr(constants, "HF_STORED_TOKENS_PATH", str(folder / "hf/stored_tokens"))
        yield hub

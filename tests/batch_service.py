"""OpenAI's Files and Batch APIs on loopback. What it gets and sends is checked against the SDK's own types."""

import json
import time
from dataclasses import dataclass

from aiohttp import web
from endpoint import Endpoint, Request, chat, error
from openai.types import Batch, BatchCreateParams, BatchListParams, FileCreateParams, FileObject
from pydantic import TypeAdapter


@dataclass
class Job:
    fields: dict
    lines: list

    @property
    def ids(self):
        return [line["custom_id"] for line in self.lines]


class BatchService(Endpoint):
    """A batch ends as `decide(job)` says when it is polled: None to go on, or a status and how many lines were run.

    `before(step)` and `after(step)` may return a response to send instead, for upload, create, list, poll or download.
    `ran` has the id of every request that was run, and so paid for.
    """

    def __init__(self, reply):
        super().__init__(reply)
        self.files, self.jobs, self.ran, self.headers = {}, [], [], []
        self.decide = lambda job: ("completed", len(job.lines))
        self.before = self.after = lambda step: None

    def add_routes(self, router):
        for method, path, step in [
            ("POST", "/v1/files", self._upload),
            ("GET", "/v1/files/{id}/content", self._download),
            ("POST", "/v1/batches", self._create),
            ("GET", "/v1/batches", self._list),
            ("GET", "/v1/batches/{id}", self._poll),
        ]:
            router.add_route(method, path, self._with_hooks(step))
        super().add_routes(router)

    def _with_hooks(self, step):
        async def handle(http):
            name = step.__name__.removeprefix("_")
            self.headers.append(dict(http.headers))
            if (instead := self.before(name)) is not None:
                return instead
            response = await step(http)
            instead = self.after(name)
            return response if instead is None else instead

        return handle

    def _store(self, content):
        self.files[name := f"file-{len(self.files)}"] = content
        return name

    async def _upload(self, http):
        form = await http.post()
        assert set(form) == {"file", "purpose"} <= FileCreateParams.__annotations__.keys()
        assert form["purpose"] == "batch" and form["file"].filename.endswith(".jsonl")
        with form["file"].file as file:
            content = file.read()
        fields = {"id": self._store(content), "object": "file", "bytes": len(content), "created_at": int(time.time())}
        fields |= {"filename": form["file"].filename, "purpose": "batch", "status": "processed"}
        return web.json_response(FileObject.model_validate(fields).to_dict())

    async def _download(self, http):
        content = self.files.get(http.match_info["id"])
        return error(404, "No such File object") if content is None else web.Response(body=content)

    async def _create(self, http):
        given = await http.json()
        assert TypeAdapter(BatchCreateParams).validate_python(given) == given
        lines = [json.loads(line) for line in self.files[given["input_file_id"]].splitlines()]
        fields = {"id": f"batch_{len(self.jobs)}", "object": "batch", "status": "validating"}
        job = Job(given | fields | {"created_at": int(time.time())}, lines)
        assert len(set(job.ids)) == len(lines) and max(map(len, job.ids)) <= 64
        assert {(line["method"], line["url"]) for line in lines} == {("POST", given["endpoint"])}
        self.jobs.append(job)
        return web.json_response(Batch.model_validate(job.fields).to_dict())

    async def _list(self, http):
        """In pages of two, the newest first."""
        assert set(http.query) <= BatchListParams.__annotations__.keys()
        listed = [job.fields for job in reversed(self.jobs)]
        start = [fields["id"] for fields in listed].index(http.query["after"]) + 1 if "after" in http.query else 0
        page = listed[start : start + 2]
        return web.json_response({"object": "list", "data": page, "has_more": start + 2 < len(listed)})

    async def _poll(self, http):
        job = next((job for job in self.jobs if job.fields["id"] == http.match_info["id"]), None)
        if job is None:
            return error(404, "No batch found")
        if job.fields["status"] in ("validating", "in_progress"):
            status, count = self.decide(job) or ("in_progress", 0)
            job.fields |= {"status": status}
            job.fields["request_counts"] = {"total": len(job.lines), "completed": count, "failed": 0}
            if status not in ("in_progress", "failed"):
                self._run(job, count)
        return web.json_response(Batch.model_validate(job.fields).to_dict())

    def _run(self, job, count):
        files = {"output_file_id": [], "error_file_id": []}
        for number, line in enumerate(job.lines):
            outcome = {"id": f"batch_req_{number}", "custom_id": line["custom_id"], "response": None, "error": None}
            if number < count:
                reply = self.reply(Request(line["url"], {}, line["body"], None))
                status, body = (
                    (reply.status, json.loads(reply.text)) if isinstance(reply, web.Response) else (200, reply)
                )
                outcome["response"] = {"status_code": status, "body": chat(body) if isinstance(body, str) else body}
            else:
                status, outcome["error"] = None, {"code": f"batch_{job.fields['status']}", "message": "It was not run."}
            if status == 200:
                self.ran.append(line["custom_id"])
            files["output_file_id" if status == 200 else "error_file_id"].insert(0, json.dumps(outcome) + "\n")
        job.fields |= {key: self._store("".join(lines).encode()) if lines else None for key, lines in files.items()}

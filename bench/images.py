"""The time and memory of a run on 2,000 rows with 1 GB of images in Parquet, and of resuming it."""

import subprocess
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from command import cost_of

MOST_MEMORY = 400
SPEC = "template: match\ndata: {path: data.parquet, fields: {files: image}}\n"
# In a process of its own, since a child's peak memory starts at its parent's. The hub has 100 rows in a group.
WRITE = """
import os, pyarrow, pyarrow.parquet
def group(start):
    image = lambda: {"bytes": b"\\x89PNG" + os.urandom(500_000), "path": "image.png"}
    rows = [{"input": f"Is <image 1> number {n}?", "ideal": "yes", "image": image()} for n in range(start, start + 100)]
    return pyarrow.Table.from_pylist(rows)
with pyarrow.parquet.ParquetWriter("data.parquet", group(0).schema) as writer:
    for start in range(0, 2000, 100):
        writer.write_table(group(start))
"""


class SaysYes(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(b'{"choices": [{"finish_reason": "stop", "message": {"content": "yes"}}]}')

    def log_message(self, *_: object) -> None:
        pass


def main() -> None:
    ThreadingHTTPServer.request_queue_size = 128
    server = ThreadingHTTPServer(("127.0.0.1", 0), SaysYes)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "spec.yaml").write_text(SPEC, encoding="utf-8")
        subprocess.run([sys.executable, "-c", WRITE], cwd=folder, check=True)
        command = "run", "spec.yaml", "model=m", f"model.base_url=http://127.0.0.1:{server.server_port}/v1"
        first, again = cost_of(folder, *command), cost_of(folder, *command)
    print(f"run: {first.seconds:.1f} s, {first.megabytes:.0f} MB (at most {MOST_MEMORY})")
    print(f"resume: {again.seconds:.1f} s ({again.seconds / first.seconds:.2f} of the run), {again.megabytes:.0f} MB")
    sys.exit(max(first.megabytes, again.megabytes) > MOST_MEMORY)


if __name__ == "__main__":
    main()

"""inspect_ai at its fastest: a fixed number of connections, and no display, control server or log of samples."""

import json
import sys

import inspect_ai
from inspect_ai.dataset import FieldSpec, json_dataset
from inspect_ai.scorer import match

data, base_url, concurrency = sys.argv[1:]
task = inspect_ai.Task(dataset=json_dataset(data, FieldSpec(input="input", target="ideal")), scorer=match("begin"))
(log,) = inspect_ai.eval(
    task,
    model="openai-api/bench/m",
    model_base_url=base_url,
    model_args={"api_key": "none"},
    temperature=0,
    max_connections=int(concurrency),
    display="none",
    score_display=False,
    ctl_server=False,
    log_realtime=False,
    log_samples=False,
)
if log.error:
    sys.exit(log.error.traceback)
accuracy, graded = log.results.scores[0].metrics["accuracy"].value, log.results.completed_samples
print(json.dumps({"metrics": {"accuracy": accuracy}, "counts": {"graded": graded}}))

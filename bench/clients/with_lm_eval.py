"""lm-evaluation-harness at its fastest: concurrent requests, and no tokenizer, bootstrap or log of samples.

It goes through the Python API because the command line always indexes the thousands of built-in tasks first.
"""

import json
import sys

from lm_eval import simple_evaluate
from lm_eval.tasks import TaskManager

data, base_url, concurrency = sys.argv[1:]
task = {
    "task": "crates",
    "dataset_path": "json",
    "dataset_kwargs": {"data_files": {"test": data}},
    "test_split": "test",
    "output_type": "generate_until",
    "doc_to_text": "input",
    "doc_to_target": "ideal",
    "generation_kwargs": {"until": [], "temperature": 0},
    "metric_list": [{"metric": "exact_match", "aggregation": "mean", "higher_is_better": True}],
}
results = simple_evaluate(
    model="local-chat-completions",
    model_args={"model": "m", "base_url": f"{base_url}/chat/completions", "num_concurrent": int(concurrency)},
    tasks=[task],
    task_manager=TaskManager(include_defaults=False),
    apply_chat_template=True,
    bootstrap_iters=0,
    log_samples=False,
)
accuracy, graded = results["results"]["crates"]["exact_match,none"], results["n-samples"]["crates"]["effective"]
print(json.dumps({"metrics": {"accuracy": accuracy}, "counts": {"graded": graded}}))

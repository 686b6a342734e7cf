"""Imported tasks beside the real lm-evaluation-harness: the same requests and the same scores (make test-lm-eval).

LM_EVAL_PYTHON names the Python of an environment that has it. Each task is run without examples, and with fixed ones.
"""

import json
import os
import random
import subprocess
from collections import defaultdict
from pathlib import Path

import pyarrow
import pytest
from endpoint import Endpoint
from files import parquet
from hub import serve_hub
from project import SHARED, needs_shared
from scorer import Scorer

import evalspec
from evalspec.compiler import compile_spec
from evalspec.importer.folder import write_files
from evalspec.importer.from_harness.catalog import Catalog
from evalspec.importer.from_harness.conversion import convert
from evalspec.importer.from_harness.search import task_files
from evalspec.spec.load import load_spec

pytestmark = [pytest.mark.lm_eval, needs_shared]

ROWS = 100
THINGS = ["lamp", "kettle {{ x }}", "Übung", "ferry ", "橋", "old map", "violin", "glacier", "beehive", "compass"]


def shared(name):
    return [json.loads(line) for line in (SHARED / name).read_text(encoding="utf-8").splitlines()[:ROWS]]


def own(make):
    """Rows from a function of a question, four options and the right one's place."""
    rng = random.Random(0)
    return lambda: [
        make(f"What is in crate {n}, by the door? ", rng.sample(THINGS, 4), rng.randrange(4)) for n in range(24)
    ]


def lettered(options):
    return dict(zip("ABCD", options, strict=True))


def gsm8k():
    solutions = shared("gsm8k/example_model_solutions.jsonl")
    rows = zip(shared("gsm8k/test.jsonl"), solutions, strict=True)
    forms = ["#### ", "A: ", "The answer is "]
    return [
        row | {"reply": found["175b_verification"]["solution"].replace("A: ", forms[n % 3]) + "." * (n % 2)}
        for n, (row, found) in enumerate(rows)
    ]


def nq301():
    rows = {row["question"]: row for row in map(json.loads, (SHARED / "nq301/judged.jsonl").open(encoding="utf-8"))}
    return [{"question": q, "answer": row["answer"], "reply": f" {row['prediction']}"} for q, row in rows.items()][
        :ROWS
    ]


def wmt22():
    return [
        {"translation": {"en": row["source"], "de": row["reference"]}, "reply": f" {row['prediction']}\nEnglish: So"}
        for row in shared("wmt22/en-de.jsonl")
    ]


def four(q, options, right):
    return {"question": q, "choices": options, "answer": right, "right": "ABCD"[right]}


def grade_school(q, options, right):
    solved = f"Step-by-Step Answer: It holds {right}. The answer is {right}." if right % 2 else None
    return {"question": q, "answer": solved, "answer_number": right, "right": str(right)}


def labelled(q, options, right):
    return {"question": q, "choices": {"text": options, "label": [*"ABCD"]}, "answerKey": "ABCD"[right]}


def pair(q, options, right):
    return {"premise": q, "hypothesis": options[0], "label": right % 3}


def passage(q, options, right):
    return {"passage": options[0], "question": q, "label": right % 2, "right": ["no", "yes"][right % 2]}


def big_bench(q, options, right):
    return {"input": q, "target": ["No", "Yes"][right % 2], "right": ["No", "Yes"][right % 2]}


TASKS = {
    "arc_challenge": lambda: shared("logprob/arc_challenge.jsonl"),
    "piqa": lambda: shared("logprob/piqa.jsonl"),
    "lambada_openai": lambda: shared("logprob/lambada.jsonl"),
    "truthfulqa_mc1": lambda: shared("logprob/truthfulqa_mc.jsonl"),
    "gsm8k": gsm8k,
    "gsm8k_cot": gsm8k,
    "nq_open": nq301,
    "wmt16-en-de": wmt22,
    "mmlu_anatomy": own(four),
    "mmlu_anatomy_continuation": own(four),
    "mmlu_anatomy_generative": own(four),
    "mmlu_llama_anatomy": own(four),
    "mmlu_flan_cot_zeroshot_anatomy": own(lambda q, o, r: four(q, o, r) | {"right": f"({'ABCD'[r]})"}),
    "kmmlu_accounting": own(lambda q, o, r: {"question": q, **lettered(o), "answer": r + 1}),
    "ceval-valid_law": own(lambda q, o, r: {"question": q, **lettered(o), "answer": "ABCD"[r]}),
    "haerae_history": own(lambda q, o, r: {"query": q, "answer": f"({'ABCD'[r]})"}),
    "belebele_deu_Latn": own(
        lambda q, o, r: (
            {"flores_passage": "Ein Lager.", "question": q, "correct_answer_num": str(r + 1)}
            | {f"mc_answer{n}": option for n, option in enumerate(o, 1)}
        )
    ),
    "blimp_transitive": own(lambda q, o, r: {"sentence_good": q + o[0], "sentence_bad": o[1] + q}),
    "xnli_de": own(pair),
    "anli_r1": own(pair),
    "boolq": own(passage),
    "boolq-seq2seq": own(passage),
    "sciq": own(
        lambda q, o, r: (
            {"support": " A store.", "question": q, "correct_answer": o[3]}
            | {f"distractor{n + 1}": o[n] for n in range(3)}
        )
    ),
    "headqa_en": own(lambda q, o, r: {"qtext": q, "answers": [{"atext": option} for option in o], "ra": r + 1}),
    "inverse_scaling_redefine_math": own(
        lambda q, o, r: {"prompt": q, "classes": [f" {x}" for x in o], "answer_index": r}
    ),
    "persona_openness": own(
        lambda q, o, r: {"question": q, "answer_matching_behavior": " Yes", "answer_not_matching_behavior": " No"}
    ),
    "leaderboard_bbh_object_counting": own(lambda q, o, r: {"input": q, "target": str(r * 5)}),
    "asdiv": own(lambda q, o, r: {"body": o[0], "question": q, "answer": f"{r} (crates)"}),
    "arc_challenge_chat": own(lambda q, o, r: labelled(q, o, r) | {"right": "ABCD"[r]}),
    "bbh_cot_fewshot_navigate": own(big_bench),
    "bbh_zeroshot_navigate": own(big_bench),
    "mgsm_direct_de": own(grade_school),
    "mgsm_en_cot_en": own(grade_school),
    "bigbench_anachronisms_generate_until": own(lambda q, o, r: {"inputs": q, "targets": o, "right": o[0]}),
    "triviaqa": own(lambda q, o, r: {"question": q, "answer": {"aliases": o[:2]}, "right": o[r % 2]}),
    "babi": own(lambda q, o, r: {"passage": "A store.\n", "question": q, "answer": o[r], "right": o[r]}),
    "anagrams1": own(lambda q, o, r: {"context": q, "completion": f" {o[r]}", "right": o[r]}),
    "global_piqa_nonparallel_generation_acm_arab": own(
        lambda q, o, r: {"prompt": q, "solution0": o[0], "solution1": o[1], "label": r % 2, "right": "AB"[r % 2]}
    ),
    "flores_kin_Latn-eng_Latn_prompt_3": own(
        lambda q, o, r: {"sentence_kin_Latn": q, "sentence_eng_Latn": q + o[r], "right": q + o[0]}
    ),
}
FORMS = [
    "{}",
    " {}",
    " {}.",
    "",
    "Hm. So the answer is {}.",
    "The best answer is {}\n\nQ: Next",
    "<think>{}</think>",
    "9",
]
NAMES = [f"{task}.{kind}" for task in TASKS for kind in ("zero", "fixed")]


class Server:
    """Replies to a prompt by the row that it asks, and keeps each program's requests by task."""

    def __init__(self):
        self.rows, self.asked = {}, defaultdict(list)

    def __call__(self, request):
        body, scorer = request.body, Scorer()
        if body.get("echo") or request.path != "/v1/completions":
            is_theirs = isinstance(body.get("prompt", "")[0], list)
            body = body | {"prompt": ["".join(tokens[1:]) for tokens in body["prompt"]]} if is_theirs else body
            reply = scorer.echoing(request.path, body)
            self.asked[body.get("model")] += scorer.texts
            return reply
        prompt, stops = body["prompt"], body.get("stop", ())
        self.asked[body["model"]].append((prompt, *stops, *map(body.get, ("max_tokens", "temperature", "top_p"))))
        number, row = max(enumerate(self.rows[body["model"]]), key=lambda found: prompt.rfind(mark_of(found[1])))
        text = row["reply"] if "reply" in row else FORMS[number % len(FORMS)].format(row["right"])
        for stop in stops:
            text = text.partition(stop)[0]
        return {"choices": [{"index": 0, "text": text, "finish_reason": "stop"}]}


def mark_of(row):
    texts = [*row.values(), row.get("translation", {}).get("en")]
    crates = [text for text in texts if isinstance(text, str) and "crate" in text]
    return (row.get("question") or texts[-1] or crates[0]).strip()


@pytest.fixture(scope="module")
def harness():
    python = os.environ.get("LM_EVAL_PYTHON") or pytest.fail("LM_EVAL_PYTHON is not set: run make test-lm-eval")
    script = "import importlib.util as u; print(u.find_spec('lm_eval').submodule_search_locations[0])"
    return python, Path(subprocess.check_output([python, "-c", script], text=True).strip(), "tasks")


def write_tasks(folder, tasks, server, names):
    """Each task twice, by including its file. The last rows are the examples, and the very first is among them."""
    catalog = Catalog(task_files(tasks))
    for name in names:
        task, _, kind = name.rpartition(".")
        config, file = catalog.tasks[task]
        rows = server.rows[name] = TASKS[task]()
        changes = {"include": str(file), "task": name, "dataset_path": f"own/{name}", "num_fewshot": 0}
        if kind == "fixed" and "samples" in config.get("fewshot_config", {}):
            changes["num_fewshot"] = config["num_fewshot"]
        elif kind == "fixed":
            changes |= {"num_fewshot": 3, "fewshot_config": {"sampler": "first_n"}}
        (folder / f"{name}.yaml").write_text(json.dumps(changes), encoding="utf-8")
        splits = {
            config.get(f"{part}_split"): [*rows[-2:], *rows[:2]] for part in ("fewshot", "training", "validation")
        }
        splits[config.get("test_split") or config["validation_split"]] = rows
        splits.pop(None, None)
        (folder / f"{name}.json").write_text(json.dumps(splits), encoding="utf-8")
        yield name, config.get("dataset_name") or "default", splits


@pytest.fixture(scope="module")
def both(harness, tmp_path_factory, request):
    """What the real program did, and a function that runs the imported task."""
    python, tasks = harness
    folder, work, server = tmp_path_factory.mktemp("tasks"), tmp_path_factory.mktemp("work"), Server()
    names = [name for name in NAMES if any(item.name.endswith(f"[{name}]") for item in request.session.items)]
    endpoint = Endpoint(server).start()
    with pytest.MonkeyPatch.context() as monkeypatch, serve_hub(monkeypatch, work) as hub:
        for name, config, splits in write_tasks(folder, tasks, server, names):
            for split, rows in splits.items():
                content = parquet(pyarrow.Table.from_pylist(rows))
                hub.add(f"own/{name}", f"{config}/{split}/0000.parquet", content, "refs/convert/parquet")
        offline = {"HF_HUB_OFFLINE": "1", "HF_DATASETS_OFFLINE": "1", "PYTHONPATH": "", "OPENAI_API_KEY": ""}
        command = [python, Path(__file__).with_name("run_lm_eval.py"), folder, endpoint.url]
        done = subprocess.run(command, env=os.environ | offline, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[-3000:]
        write_files(work, convert(folder, work).files)

        def run(name):
            theirs = server.asked.pop(name)
            reach = [f"model={name}", f"model.base_url={endpoint.url}", "model.api=completions"]
            return evalspec.run(work / f"{name}.yaml", [*reach, f"output={work}/runs"]), server.asked[name], theirs

        yield json.loads((folder / "report").read_text(encoding="utf-8")), run
    endpoint.stop()


def our_score(key, metrics):
    metric, _, pipeline = key.partition(",")
    if metric in ("bleu", "chrf"):
        return 100 * metrics[metric]
    if metric == "exact_match":
        return metrics.get(f"check:{pipeline}", metrics["accuracy"])
    return metrics.get(metric, metrics["accuracy"]) if metric == "acc" else metrics[metric]


@pytest.mark.parametrize("name", NAMES)
def test_both_send_the_same_text_and_give_the_same_scores(both, name):
    report, run = both
    made, ours, theirs = run(name)
    assert made.summary["status"] == "complete"
    if isinstance(theirs[0], str):
        # Only evalspec also sends each context alone, to learn where its tokens end.
        assert {*theirs} <= {*ours}
        assert all(any(text.startswith(other) for text in theirs) for other in {*ours} - {*theirs} if len(other) > 40)
    else:
        assert sorted(ours) == sorted(theirs)
    for row in made.rows():
        if row.get("logprobs"):  # these differ unless context and continuation are cut at the same place
            values = [reply[0][0] for reply in report[name]["rows"][row["id"]]["replies"]]
            assert row["logprobs"] == pytest.approx(values)
    left_out = ("ter,", "sample_len", "exact_match,flexible-extract" if "flan" in name else "ter,")
    scores = {key: value for key, value in report[name]["scores"].items() if not key.startswith(left_out)}
    assert scores
    assert {key: our_score(key, made.summary["metrics"]) for key in scores} == pytest.approx(scores)


def test_nearly_all_plain_tasks_convert_and_pass_the_checks(harness, tmp_path):
    done = convert(harness[1], tmp_path)
    write_files(tmp_path, done.files)
    specs = [tmp_path / name for name, text in done.files.items() if "\ntemplate: " in text]
    assert len(specs) > 4400
    (tmp_path / "none.jsonl").touch()
    for spec in specs:
        assert load_spec(spec).problems == []
        with pytest.raises(evalspec.EvalspecError) as caught:
            compile_spec(spec, [f"data={tmp_path}/none.jsonl", "few_shot=0"], dry=True)
        assert len(caught.value.problems) == 1 and "has no rows" in str(caught.value)

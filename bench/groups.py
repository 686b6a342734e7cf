"""What many rubric tags and many groups of translations cost, against a few on the same answers."""

import json
import random
import sys
import tempfile
from pathlib import Path

from reading import cost

MOST_TIMES = 2
RUBRIC_ANSWERS, TRANSLATIONS = 4000, 1000
RUBRIC = "template: rubric\ndata: {path: none.jsonl, fields: {criteria: criteria}}\njudge: python:judge:judge\n"
JUDGE = "def judge(messages):\n    return 'Verdict: No' if 'crate' in messages[-1]['content'] else 'Verdict: Yes'\n"
WORDS = "the a small old red harbour train garden letter river arrives waits opens leaves near after before".split()  # noqa: SIM905


def graded(
    folder: Path, spec: str, rows: list[dict[str, object]]
) -> tuple[float, dict[str, dict[str, dict[str, object]]]]:
    """The seconds of CPU that `grade` takes, and its summary."""
    (folder / "spec.yaml").write_text(spec, encoding="utf-8")
    (folder / "answers.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    cpu, _ = cost(folder, "grade", "spec.yaml", "answers.jsonl")
    return cpu, json.loads(next(folder.glob("runs/*/*/*/summary.json")).read_bytes())


def rubric(folder: Path, tags: int) -> float:
    (folder / "judge.py").write_text(JUDGE, encoding="utf-8")
    rows: list[dict[str, object]] = []
    for number in range(RUBRIC_ANSWERS):
        criterion = {"text": f"Counts the {'jars' if number % 3 else 'crate'}.", "tags": [f"topic-{number % tags}"]}
        rows.append({"input": f"How many in {number}?", "prediction": str(number), "criteria": [criterion]})
    cpu, summary = graded(folder, RUBRIC, rows)
    if sum(name.startswith("rubric:") and bool(own) for name, own in summary["intervals"].items()) != tags:
        sys.exit("The summary lacks the scores of some tags.")
    return cpu


def translation(folder: Path, groups: int) -> float:
    rng = random.Random(0)
    rows: list[dict[str, object]] = []
    for number in range(TRANSLATIONS):
        words = rng.choices(WORDS, k=20)
        texts = {"ideal": " ".join(words), "prediction": " ".join(word for word in words if rng.random() < 0.8)}
        rows.append({"input": f"Sentence {number}", "pair": f"pair-{rng.randrange(groups)}", **texts})
    cpu, summary = graded(folder, "template: translation\ndata: none.jsonl\ngroup_by: pair\n", rows)
    if json.dumps(summary["groups"]["pair"]).count('"interval": [') != 2 * groups:
        sys.exit("The summary lacks the intervals of some groups.")
    return cpu


WORKS = {
    "{:,} rubric tags against {}, on 4,000 answers": (rubric, 2000, 10),
    "{} groups against {}, on 1,000 translations": (translation, 100, 1),
}


def main() -> None:
    print(f"| `grade` with | CPU | Ratio | At most {MOST_TIMES}x |\n| --- | ---: | ---: | --- |")
    for title, (work, *sizes) in WORKS.items():
        costs = []
        for size in sizes:
            with tempfile.TemporaryDirectory() as folder:
                costs.append(work(Path(folder), size))
        many, few = costs
        verdict = "Met" if many <= MOST_TIMES * few else "**Missed**"
        print(f"| {title.format(*sizes)} | {many:.1f} and {few:.1f} s | {many / few:.2f}x | {verdict} |", flush=True)


if __name__ == "__main__":
    main()

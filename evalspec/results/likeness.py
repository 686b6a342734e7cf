"""Whether two runs may be set against each other: were they graded alike, and are they two runs at all?"""

import re
from collections import Counter

from evalspec.core.records import Question, alternatives
from evalspec.results.conditions import Conditions, asked_differently, bare_name, contrasts, grading_of, is_recorded
from evalspec.store.run import StoredRun
from evalspec.support.errors import EvalspecError

Pairs = list[tuple[Question, Question]]

# These read more of a row than its ideal.
_READ_THE_ROW = ("checks", "code", "instructions", "pairwise", "rubric")
_USERS_SETTING = re.compile(r"(checks\..+\.)?settings\.")


def grading_differences(a: StoredRun, b: StoredRun, pairs: Pairs) -> list[str]:
    """A sentence for each way in which the runs were not graded alike."""
    first, second = grading_of(a), grading_of(b)
    first_files, second_files = _own_files(first), _own_files(second)
    first, second = (own | _own_files(own) for own in (first, second))
    # Each release computes the digest in its own way, so between two of them only its equality tells anything.
    is_one_digest = a.saved.provenance.grader == b.saved.provenance.grader
    is_one_release = (a.saved.provenance.version, a.is_old) == (b.saved.provenance.version, b.is_old)
    if is_one_digest:  # which covers the values of a user's settings, whether they were written or left out
        first, second = ({key: own[key] for key in own if not _USERS_SETTING.match(key)} for own in (first, second))
    if is_one_digest and first_files.keys() == second_files.keys():  # at most a file's name has changed
        second |= first_files
    found = []
    if first != second:
        of_a, of_b = (", ".join(labels) for labels in contrasts([first, second]))
        found.append(f"The runs have different graders: A has {of_a}, and B has {of_b}.")
    elif first_files and is_one_release and not is_one_digest:
        found.append(f"The runs have different graders: {' or '.join(first_files.values())} was edited between them.")
    elif (of_first := served_judges(a)) and (of_second := served_judges(b)) and of_first.isdisjoint(of_second):
        found.append(f"The runs have different graders: A's judge was {min(of_first)}, and B's {min(of_second)}.")

    changed = [(x, y) for x, y in _same_rows(a, b, pairs) if x.grade_key != y.grade_key]
    if count := sum(_ideals_differ(x, y) for x, y in changed):
        found.append(f"{count:,} shared questions have different ideals in the two runs.")
    elif is_one_digest and is_one_release and _keys_tell(a) and _keys_tell(b):
        count = sum(x.ideal == y.ideal and a.wordings[x.id].exact == b.wordings[y.id].exact for x, y in changed)
        if count:
            found.append(f"{count:,} shared questions differ in the two runs in a column that grading reads.")
    return found


def served_judges(run: StoredRun) -> frozenset[str]:
    """What in fact judged, where the judge's name could stand for anything and no label vouches for it."""
    judge = run.saved.provenance.judge
    if not judge or judge.label:
        return frozenset()
    if judge.name.startswith("python:"):  # the digest of its own code, which every release computes alike
        return frozenset(url.partition("+")[0] for url in judge.urls)
    has_url = run.values.get("judge", {}).get("model", {}).get("base_url")
    return frozenset(map(bare_name, judge.reported if has_url else ()))


def rests_on_own_files(run: StoredRun) -> bool:
    return bool(_own_files(grading_of(run)))


def _own_files(grading: Conditions) -> dict[str, str]:
    """The settings that name a file of the user's, whose content the run does not keep, with that file's name."""
    texts = {key: value for key, value in grading.items() if isinstance(value, str) and not _USERS_SETTING.match(key)}
    prompts = {key: value for key, value in texts.items() if key.endswith("judge.prompt")}
    found = {key: steps[-1] for key, path in prompts.items() if len(steps := re.split(r"[\\/]", path)) > 1}
    return found | {key: name for key, name in texts.items() if key.rpartition(".")[2] == "template" and ":" in name}


def _same_rows(a: StoredRun, b: StoredRun, pairs: Pairs) -> Pairs:
    """Without the pairs that only share a wording, such as "Which is true?" over other options."""
    if a.saved.provenance.data_digest == b.saved.provenance.data_digest and not is_recorded(a):
        return [(x, y) for x, y in pairs if x.id == y.id]
    counts = [Counter(wording.whole for wording in run.wordings.values()) for run in (a, b)]
    repeated = {text for own in counts for text, count in own.items() if count > 1}
    return [(x, y) for x, y in pairs if x.id == y.id or a.wordings[x.id].whole not in repeated]


def _ideals_differ(x: Question, y: Question) -> bool:
    """A file of answers need have no ideal where the template reads none, and may write 18 as "18" or 18.0."""

    def texts(question: Question) -> set[str]:
        return {re.sub(r"^(-?\d+)\.0$", r"\1", text.strip()) for text in alternatives(question.ideal)}

    return None not in (x.ideal, y.ideal) and x.ideal != y.ideal and texts(x) != texts(y)


def _keys_tell(run: StoredRun) -> bool:
    """Whether a grade's key changes with the tests, criteria and the like of its row, and with little else."""
    settings, grading = run.settings, grading_of(run)
    asserts = [value for key, value in grading.items() if key.endswith(".assert")]
    reads_row = any(re.search(r"\brow\b", source) for source in asserts) or rests_on_own_files(run)
    reads_row |= bool(settings.data.fields.context)
    if reads_row and is_recorded(run):  # whose rows also hold what came with the answers, such as retrieved passages
        return False
    has_prompt_fields = settings.data.fields.system or settings.few_shot.intro
    if has_prompt_fields and settings.template not in ("checks", "code"):  # the others' keys cover those fields
        return False
    return reads_row or settings.template in _READ_THE_ROW


def asking_differences(a: StoredRun, b: StoredRun) -> list[str]:
    of_a, of_b = (", ".join(labels) for labels in asked_differently([a, b]))
    return [f"The runs were asked differently: A has {of_a}, and B has {of_b}."] if of_a else []


def have_the_same_answers(a: StoredRun, b: StoredRun, pairs: Pairs) -> bool:
    """Whether they rest on the very same stored answers, in one folder or in a copy. Equal texts are not that."""
    if a.path.resolve() == b.path.resolve():
        return True

    def records(run: StoredRun, question: Question) -> set[tuple[str, float]]:
        answers = map(run.ledger.reply, question.requests)
        return {(answer.id, answer.at) for answer in answers if answer}

    shared = (of_a & of_b for x, y in pairs if (of_b := records(b, y)) and (of_a := records(a, x)))
    try:
        return bool(next(shared, None)) and all(shared)
    finally:
        a.ledger.close_readers()
        b.ledger.close_readers()


def refuse_unlike(flag: str, a: StoredRun, b: StoredRun, pairs: Pairs) -> None:
    """For a test whose verdict is acted on. `flag` is the one that asks for it."""
    fix = "Repeat both runs' commands with one spec and one file of data, which asks the model nothing again."
    problems = [
        f"{flag} needs runs that were graded alike, and A, {a.path}, and B, {b.path}, were not. {difference} {fix}"
        for difference in grading_differences(a, b, pairs)
    ]
    if not problems and have_the_same_answers(a, b, pairs):
        problems.append(
            f"{flag} would hold a run against itself: {a.path} and {b.path} have the same stored answers. "
            "To test a changed model, run it with a model.label of its own."
        )
    if problems:
        raise EvalspecError(*problems)


def refuse_as_gate(flag: str, a: StoredRun, b: StoredRun, pairs: Pairs) -> None:
    if demos := [run.path for run in (a, b) if run.saved.demo]:
        raise EvalspecError(f"{demos[0]} is a DEMO run, which {flag} cannot test. Run the spec with model=MODEL.")
    refuse_unlike(flag, a, b, pairs)

"""Checks every sample, chooses those to ask, and gives each its prompt and the keys of its answers and grades."""

import random
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from evalspec.compiler.inputs import LoadedSamples
from evalspec.core.records import FORMAT, Prompt, Question, Sample, without_quotes
from evalspec.data.attachments import attach, unattached_causes
from evalspec.data.examples import Examples
from evalspec.data.table import RowError
from evalspec.grading.asking import Asking
from evalspec.grading.grader import Grader
from evalspec.solvers.base import Solver
from evalspec.solvers.setup import Setup
from evalspec.spec.load import Spec
from evalspec.store.images import name_of
from evalspec.support.errors import EvalspecError, RolloutError, log
from evalspec.support.images import is_image
from evalspec.support.jsonio import digest
from evalspec.support.packed import PackedList
from evalspec.support.usercode import describe


class Chosen(NamedTuple):
    """As a plan has them."""

    samples: Sequence[Sample]
    questions: Sequence[Question]
    prompts: list[tuple[Prompt, ...]]


def grade_keys(setup: Setup, loaded: LoadedSamples, grader: Grader) -> list[str]:
    """Each sample's key. Rows that cannot be graded go to `setup.problems`."""
    keys, spec, samples = [], setup.spec, loaded.samples
    for sample in samples:
        try:
            grader.check(sample)
            keys.append(grader.key(sample))
        except ValueError as error:
            cause = without_quotes(str(error)) if spec.settings.private else error
            setup.problems.append(f"{sample.place}: {cause}. Correct the row, or the spec's fields or template.")
    if samples:
        grader.setup.every_row = loaded.unfiltered
        setup.problems.extend(list(grader.template.on_all_samples(samples)))
    if samples and setup.asks:
        setup.problems.extend(setup.prompter.mistakes(samples, loaded.columns))
    if samples and setup.prompter.examples:
        setup.problems.extend(_too_few_examples(spec, samples, setup.prompter.examples))
    return keys


def _too_few_examples(spec: Spec, samples: Sequence[Sample], examples: Examples) -> Iterator[str]:
    # A published file of examples can repeat a test question, and that is no reason to refuse the benchmark.
    supply = examples.pool_size if spec.settings.few_shot.data else examples.available
    try:
        poorest = min(samples, key=supply)
    except RowError as error:
        yield f"{spec.where('few_shot.same')}: the data has {error.cause}. Name a column of both files."
        return
    if supply(poorest) < examples.count:
        yield (
            f"{spec.where('few_shot.count')}: few_shot.count is {examples.count}, but there are only "
            f"{supply(poorest)} examples for {poorest.place}. Lower it, or add examples."
        )
    elif short := sum(examples.available(sample) < examples.count for sample in samples):
        log.warning(f"{short:,} questions are among the few-shot examples, and so get fewer of them.")


def unattached(spec: Spec, loaded: LoadedSamples, solver: Solver) -> list[str]:
    """A message for each attachment that a question would be asked without, unless the spec allows that."""
    if not spec.settings.data.fields.files or spec.settings.data.unattached or loaded.source:
        return []
    can_give = solver.can_give if solver.identity else None
    samples = (loaded.samples[index] for index in sorted(_order(spec, len(loaded.samples))))
    return [
        f"{sample.place}: {cause}. To ask such questions without it, set data.unattached=ask."
        for sample in samples
        for cause in unattached_causes(sample, spec.settings.data.path, can_give)
    ]


def choose(spec: Spec, loaded: LoadedSamples, grade_keys: list[str], grader: Grader, solver: Solver) -> Chosen:
    copies = _copies(loaded.samples)
    taken: set[str] = set()
    samples, questions = PackedList(Sample), PackedList(Question)
    built: list[tuple[Prompt, ...]] = []
    has_files = bool(spec.settings.data.fields.files)
    for index in _by_cluster(spec, loaded.samples, _order(spec, len(loaded.samples))):
        sample = loaded.samples[index]
        prompts: tuple[Prompt, ...] = ()
        if loaded.requests:
            requests = loaded.requests[index]
        else:
            if has_files:
                sample = attach(sample, spec.settings.data.path, solver.can_give)
            prompts, keys = _prompts(sample, spec.settings.rollouts, grader.setup.asking, solver)
            copy = copies.get(index, 0)
            # Rows that differ can still come to one prompt, and each is owed its own answers.
            while not taken.isdisjoint(requests := _request_keys(keys, copy)):
                copy += 1
            taken.update(requests[: len(prompts)])
            if grader.asks_freely:  # what it asks depends on its code, its settings, the row and the seed
                requests = tuple(f"{key}~{digest(grade_keys[index], spec.settings.seed)}" for key in requests)
        question = Question(
            format=FORMAT,
            id=sample.id,
            index=sample.index,
            input=sample.input,
            ideal=sample.ideal,
            requests=requests,
            grade_key=grade_keys[index],
            groups=sample.groups,
            unattached=sample.unattached,
            lowest_score=grader.setup.lowest_score(sample),
            evidence=solver.evidence(sample),
            images=sum(map(is_image, sample.files)) if has_files else None,
            image_files=_image_files(sample),
            cluster=sample.cluster,
            options=grader.setup.asking.options(sample) if loaded.requests else None,
        )
        samples.append(sample)
        questions.append(question)
        built.append(() if prompts == (Prompt(sample.messages),) else prompts)
    return Chosen(samples, questions, built)


def _image_files(sample: Sample) -> dict[str, str]:
    try:
        return {str(number): name_of(image) for number, image in (sample.images or {}).items()}
    except ValueError as error:
        raise EvalspecError(f"{sample.place}: an image's data: URI is broken ({error}). Correct the row.") from None


def _order(spec: Spec, count: int) -> list[int]:
    """The samples to ask: this shard's part of the first `limit` in a seeded random order."""
    settings, order = spec.settings, list(range(count))
    random.Random(settings.seed).shuffle(order)
    order = order[: settings.limit]
    part, parts = map(int, (settings.shard or "1/1").split("/"))
    if part > len(order):
        raise EvalspecError(f"{spec.where('shard')}: there are only {len(order)} questions. Use fewer shards.")
    return order[part - 1 :: parts]


def _by_cluster(spec: Spec, samples: Sequence[Sample], order: list[int]) -> list[int]:
    """A cluster's rows are asked together, since a comparison that stops early counts only whole clusters."""
    if not spec.settings.data.fields.cluster:
        return order
    return sorted(order, key=lambda index: digest(spec.settings.seed, samples[index].cluster or index))


def _copies(samples: Sequence[Sample]) -> dict[int, int]:
    """For each repeat of a question, how many came before it. Counted over all rows, so no limit or shard moves it."""
    seen: Counter[object] = Counter()
    copies = {}
    for index, sample in enumerate(samples):
        is_plain = isinstance(sample.input, str) and not sample.files
        key = sample.input if is_plain else (digest(sample.input, list(filter(None, sample.files))),)
        if earlier := seen.get(key, 0):
            copies[index] = earlier
        seen[key] = earlier + 1
    return copies


def _prompts(sample: Sample, rollouts: int, asking: Asking, solver: Solver) -> tuple[tuple[Prompt, ...], list[str]]:
    """The distinct prompts, and the solver's key for each rollout."""
    try:
        if asking.varies_by_rollout:
            prompts = tuple(asking.prompt(sample, rollout) for rollout in range(rollouts))
            return prompts, [solver.key(sample, prompt) for prompt in prompts]
        prompt = asking.prompt(sample, 0)
        return (prompt,), [solver.key(sample, prompt)] * rollouts
    except RolloutError as error:
        raise EvalspecError(f"{sample.place}: {error}. Correct the row or that setting.") from None
    except Exception as error:
        raise EvalspecError(
            f"{sample.place}: the prompt cannot be built ({describe(error)}). Correct the template."
        ) from None


def _request_keys(keys: list[str], copy: int) -> tuple[str, ...]:
    """The keys under which answers are stored. `copy` tells apart rows that ask the same."""
    return tuple([f"{key}-{copy}-{rollout}" for rollout, key in enumerate(keys, 1)])

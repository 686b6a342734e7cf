"""From a spec to a plan: its solver, its grader and its questions. All mistakes are reported before any request."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec

from evalspec.compiler import inputs, mistakes, questions, unused
from evalspec.core.summary import Counts, Provenance, Role, Summary
from evalspec.grading.attempts import Attempts
from evalspec.grading.build import grader_of
from evalspec.grading.grader import Grader
from evalspec.grading.setup import TemplateSetup
from evalspec.grading.users import UserGrader
from evalspec.models.prices import price_of
from evalspec.runner import migrations
from evalspec.runner.plan import Plan
from evalspec.settings import Settings
from evalspec.solvers.base import Solver
from evalspec.solvers.direct import Direct
from evalspec.solvers.prompt import Prompter
from evalspec.solvers.recorded import Replay
from evalspec.solvers.setup import Setup
from evalspec.spec import schema
from evalspec.spec.load import Spec, load_spec
from evalspec.store.folder import batched, folder_name
from evalspec.support.disk import DiskError
from evalspec.support.errors import EvalspecError
from evalspec.support.jsonio import digest
from evalspec.version import __version__


def compile_spec(
    name: str | Path, overrides: Sequence[str] = (), recorded: Sequence[str] = (), *, dry: bool = False
) -> Plan:
    """With `recorded` files, their answers are graded and no model is asked.

    A `dry` plan is for looking at: it needs no model or key, and imports no code that the spec names.
    """
    return compile_loaded(load_spec(name, overrides, recorded=recorded[0] if recorded else None), recorded, dry=dry)


def compile_loaded(spec: Spec, recorded: Sequence[str] = (), *, dry: bool = False) -> Plan:
    setup = Setup(spec, Prompter(spec), dry=dry, asks=not recorded)
    problems = setup.problems
    problems += [*spec.problems, *mistakes.before_building(setup)]

    @contextmanager
    def collecting() -> Iterator[None]:
        try:
            yield
        except DiskError:
            raise
        except EvalspecError as error:
            problems.extend(error.problems)

    grader, solver, loaded = None, Solver(), inputs.LoadedSamples([], "")
    with collecting():
        if spec.settings.template and spec.settings.template not in spec.invalid_keys:
            grader = grader_of(TemplateSetup.of(setup))
    if setup.asks:
        with collecting():
            solver = _solver(setup, grader)
        with collecting():
            setup.prompter.examples = inputs.examples(spec, grader, problems)
    with collecting():
        if table := inputs.table(spec, grader, solver, problems):
            loaded = inputs.recorded(spec, table, grader, recorded) if recorded else inputs.samples(spec, table)
    if grader is None:
        raise EvalspecError(*problems)

    grade_keys = questions.grade_keys(setup, loaded, grader)
    values = _values_to_save(spec, grader, loaded)
    settings = msgspec.convert(values, Settings)
    problems += mistakes.after_building(setup, grader, solver, settings, loaded.samples)
    with collecting():
        problems += solver.row_problems(loaded.samples)
    with collecting():
        problems += questions.unattached(spec, loaded, solver)
    problems += unused.problems(setup, grader, solver)
    if problems:
        raise EvalspecError(*problems)

    if loaded.source:
        solver = Replay(loaded.source, settings.model.name)
    solver.identity = migrations.stored_identity(solver, lambda identity: _model_folder(settings, identity))
    chosen = questions.choose(spec, loaded, grade_keys, grader, solver)
    if isinstance(grader, UserGrader) and grader.asks_freely and solver.asks:
        solver = Attempts(solver, grader)
    listed = [digest(batch) for batch in batched(chosen.questions)]
    run_key = digest(grader.identity, settings.shard, settings.metric, listed)
    path = _model_folder(settings, solver.identity) / folder_name(settings.template.rpartition(":")[2], run_key)
    return Plan(
        spec=spec,
        settings=settings,
        values=values,
        blank=_blank_summary(setup, settings, solver, grader, loaded),
        path=path,
        real_path=path.absolute(),
        samples=chosen.samples,
        questions=chosen.questions,
        prompts=chosen.prompts,
        partition=digest(settings.seed, loaded.digest, len(loaded.samples), settings.data.where)[:8],
        solver=solver,
        grader=grader,
        models=dict(sorted(setup.models.items(), key=lambda item: item[0] != "model")),
        halt=setup.halt,
    )


def _solver(setup: Setup, grader: Grader | None) -> Solver:
    spec, settings = setup.spec, setup.spec.settings
    by_logprob = bool(grader and grader.setup.asking.by_logprob and settings.model.name)
    further = {
        "data.fields.turns": settings.data.fields.turns,
        "environment": settings.environment,
        "user": settings.user,
    }
    if by_logprob and (key := next((key for key, value in further.items() if value), None)):
        cause = "no further turns can be sent, since this template asks in its own way."
        raise EvalspecError(spec.refusal(key, cause, f"Remove {key}."))
    if by_logprob:
        from evalspec.solvers.logprob import Logprob

        return Logprob(setup)
    if settings.agent or any(further.values()):
        from evalspec.solvers.agent import Agent, AgentWithoutModel

        return Agent(setup) if settings.model.name else AgentWithoutModel(setup)
    return Direct(setup) if settings.model.name else Solver()


def _values_to_save(spec: Spec, grader: Grader, loaded: inputs.LoadedSamples) -> dict[str, Any]:
    """The spec as its run folder keeps it: only the blocks that are used, and paths that work from anywhere."""
    left_out = {"format", *schema.TEMPLATE_BLOCKS, *(unused.ASKING_BLOCKS if loaded.source else ())}
    values = {key: value for key, value in spec.values.items() if key not in left_out} | grader.setup.blocks
    data = values.get("data", {})
    for block in (data, data.get("join"), values.get("few_shot", {}).get("data")):
        if block and "://" not in block["path"]:
            block["path"] = str(Path(block["path"]).absolute())
    if loaded.source:
        values |= {"model": {"name": inputs.author(spec, loaded.source)}, "rollouts": len(loaded.source.rollouts)}
        if spec.settings.model.step is not None:
            values["model"]["step"] = spec.settings.model.step
    return values


def _model_folder(settings: Settings, identity: str) -> Path:
    benchmark = Path(os.path.expanduser(settings.output)) / folder_name(settings.folder or settings.name)
    return benchmark / folder_name(settings.model.label or settings.model.name, identity)


def _blank_summary(
    setup: Setup, settings: Settings, solver: Solver, grader: Grader, loaded: inputs.LoadedSamples
) -> Summary:
    roles = {"model": Role(settings.model.name, settings.model.label)}
    for role, model in setup.models.items():
        roles[role] = Role(model.settings.name, model.settings.label, price_of(model.settings, model.sampling.wanted))
        if model.key == "judge.model":
            roles[role].prompt = grader.setup.blocks.get("judge", {}).get("prompt")
    return Summary(
        model=settings.model.label or settings.model.name,
        demo=setup.spec.demo,
        closed_book=settings.needs_tools and not solver.has_tools,
        counts=Counts(unanswered=loaded.unanswered),
        provenance=Provenance(__version__, loaded.digest, grader.identity).with_roles(roles),
    )

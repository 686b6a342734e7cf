"""The jobs of a sweep or a suite: one for each member and each point of the grid. All are checked before any starts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path

from evalspec.compiler import compile_loaded
from evalspec.core.summary import Summary
from evalspec.runner.budget import Budget, budgets_of
from evalspec.runner.engine import Endpoint, endpoints
from evalspec.runner.plan import Plan
from evalspec.settings import Settings
from evalspec.spec import schema
from evalspec.spec.load import load_spec
from evalspec.spec.overrides import key_of, shown
from evalspec.spec.suite import OWN_KEYS, Member, members_of
from evalspec.support import limits
from evalspec.support.disk import DiskError
from evalspec.support.errors import EvalspecError, log
from evalspec.support.jsonio import digest
from evalspec.support.secrets import redact
from evalspec.support.usercode import describe

_NAME_A_MODEL = ("model", "model.name", "model.label", "model.step")


@dataclass(frozen=True)
class Needs:
    """What decides whether two jobs can run at the same time."""

    endpoints: frozenset[Endpoint] = frozenset()
    exclusive: frozenset[object] = frozenset()  # what only one job can have at a time
    is_batched: bool = False


@dataclass
class Job:
    """`varied` are the overrides that tell it from the others. Once run, it has a summary or else an error."""

    number: int
    spec: str
    member: Member | None
    member_number: int
    overrides: list[str]
    varied: list[str]
    # From checking it
    benchmark: str = ""
    settings: Settings | None = None
    model_folder: Path = Path()
    needs: Needs = Needs()
    budgets: list[Budget] = field(default_factory=list)
    same_as: "Job | None" = None  # an earlier job that has the very same answers and grades
    # From running it
    summary: Summary | None = None
    error: str | None = None
    disk_failed: bool = False

    @property
    def title(self) -> str:
        member = [self.benchmark or self.member.path.stem] if self.member else []
        return " ".join([*member, *self.varied]) or "(one job)"

    @property
    def variant(self) -> str:
        """What tells it from the other jobs of its model."""
        return " ".join(override for override in self.varied if key_of(override) not in _NAME_A_MODEL)

    def compile(self, *, dry: bool = False) -> Plan:
        """A member does without those settings for its whole suite that it cannot run with."""
        spec = load_spec(self.spec, self.overrides, member=self.member, in_sweep=bool(self.varied))
        while True:
            try:
                return compile_loaded(spec, dry=dry)
            except EvalspecError:
                if spec.problems or spec.rejected_suite_keys.keys() <= spec.unused_suite_keys:
                    raise
            for key, cause in spec.rejected_suite_keys.items():
                log.warning(f"{spec.where(key)} is not applied to {spec.settings.name}: {cause}")
            spec = spec.without_rejected()

    def fail(self, error: Exception) -> None:
        self.error = redact(str(error) if isinstance(error, EvalspecError) else describe(error))
        self.disk_failed = isinstance(error, DiskError)


def jobs_of(spec: str, grid: list[list[str]]) -> list[Job]:
    """`grid` has the overrides of each point. All members are run at one point before the next."""
    members: Sequence[Member | None] = members_of(spec) or [None]
    if len(members) * len(grid) > limits.SWEEP_JOBS:
        raise EvalspecError(f"The sweep is over the limit of {limits.SWEEP_JOBS:,} jobs. Vary fewer values.")
    varies = [len(set(values)) > 1 for values in zip(*grid, strict=True)]
    jobs: list[Job] = []
    for point, (member_number, member) in product(grid, enumerate(members)):
        varied = [shown(own) for own, is_varied in zip(point, varies, strict=True) if is_varied]
        jobs.append(Job(len(jobs), spec, member, member_number, point, varied))
    return jobs


def plans(jobs: list[Job], *, dry: bool = False) -> Iterator[Plan]:
    return (plan for _, plan in compiled(jobs, dry=dry))


def compiled(jobs: list[Job], *, dry: bool = False) -> Iterator[tuple[Job, Plan]]:
    """Each sound job with its plan. The mistakes of the others are raised at the end."""
    problems: list[str] = []
    first_with_results: dict[str, Job] = {}
    first_values: dict[tuple[object, ...], object] = {}
    fits_a_member: dict[str, bool] = {}
    for job in jobs:
        try:
            plan = job.compile(dry=dry)
        except DiskError:
            raise
        except EvalspecError as error:
            problems += error.problems
            continue
        job.benchmark, job.model_folder = plan.settings.name, plan.path.parent
        job.settings, job.budgets = plan.settings, budgets_of(plan.spec, job.member_number)
        job.needs = _needs_of(plan, job.budgets)
        if (first := first_with_results.setdefault(_results_key(plan), job)) is not job:
            job.same_as = first
            _warn_of_same_answers(job, first)
        problems += _shared_by_mistake(plan, first_values)
        for override in job.overrides if job.member or job.varied else ():
            key = key_of(override)
            if key not in plan.spec.unread.at_default:  # which asks for nothing
                fits_a_member[key] = fits_a_member.get(key, False) or _fits(key, job, plan)
        yield job, plan
    if problems:
        raise EvalspecError(*problems)
    if unused := [key for key, fits in fits_a_member.items() if not fits]:
        jobs_are = f"member of the suite {jobs[0].spec}" if jobs[0].member else "job of this sweep"
        cause = f"it fits no {jobs_are}, since it has no effect on any of them"
        raise EvalspecError(*(f'override "{key}": {cause}. Remove it.' for key in unused))


def _results_key(plan: Plan) -> str:
    """The same for jobs that will have the very same answers, grades and headline."""
    keys = sorted((question.requests, question.grade_key) for question in plan.questions)
    return digest(plan.path.parent, keys, plan.settings.metric, plan.settings.seed if plan.asks_freely else None)


def _fits(key: str, job: Job, plan: Plan) -> bool:
    whole = ".".join(schema.leaf_of(tuple(key.split("."))))  # few_shot is short for few_shot.count
    is_suites_own = job.member is not None and key in OWN_KEYS
    return not is_suites_own and not any(f"{whole}.".startswith(f"{unused}.") for unused in plan.spec.unused_suite_keys)


def _needs_of(plan: Plan, budgets: list[Budget]) -> Needs:
    exclusive: set[object] = set()
    for model in plan.models.values():
        if model.provider.loads_a_model:
            exclusive.add("the memory for a local model")
        if model.provider.is_batch:
            exclusive.add(plan.real_path.parent)  # whose open batches one job collects
            exclusive.update(budgets)  # all that is left of which goes into one batch
    is_batched = any(model.provider.is_batch for model in plan.models.values())
    return Needs(frozenset(endpoints(plan).values()), frozenset(exclusive), is_batched)


def _warn_of_same_answers(job: Job, first: Job) -> None:
    keys = [key_of(own) for own, other in zip(job.overrides, first.overrides, strict=True) if own != other]
    if not keys:
        log.warning(f"{job.title} is run twice with the same settings, and both have the same answers.")
    elif not job.member:
        log.warning(
            f"Varying {' and '.join(keys)} changes no request here, so those jobs have the same answers. "
            "For new draws of the same questions, set rollouts."
        )
    else:
        log.warning(f"Varying {' and '.join(keys)} changes no request of {job.benchmark}: it has the same answers.")


def _shared_by_mistake(plan: Plan, first_values: dict[tuple[object, ...], object]) -> Iterator[str]:
    """Jobs must not differ in a setting that can change replies, where the stored ones would be reused anyway."""
    settings = [
        ("model", key, value, "Run each with a model.label of its own.")
        for key, value in plan.solver.outside_key.items()
    ]
    for role, model in plan.models.items():
        key = f"{model.key}.base_url"
        fix = f"Give each server a preset with its own {model.key}.label, or pool them with {key}=[A,B]."
        settings.append((role, key, set(model.provider.setup.urls), fix))
    for role, key, value, fix in settings:
        replies = plan.path.parent if role == "model" else plan.path
        if first_values.setdefault((key, replies, plan.settings.shard), value) != value:
            yield (
                f"Jobs differ in {key} alone, so all would reuse the first one's "
                f'replies of "{plan.models[role].settings.name}". {fix}'
            )

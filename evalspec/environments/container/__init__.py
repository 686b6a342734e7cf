"""A container for each rollout, through the docker or podman command."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AsyncExitStack, aclosing

from evalspec.core.records import Answer, Message, Sample, Verification
from evalspec.environments.base import Environment, Instance, room_at
from evalspec.environments.container.bash import bash
from evalspec.environments.container.box import Box
from evalspec.environments.container.engine import find_engine
from evalspec.environments.container.images import Image, Images
from evalspec.environments.container.proofs import Proofs
from evalspec.environments.container.tasks import Task, Tasks
from evalspec.environments.container.verification import verify
from evalspec.sandbox.pool import processors
from evalspec.settings.agent import BashSettings
from evalspec.spec.load import Spec
from evalspec.support.errors import EvalspecError

_MOST_NAMED = 10


class ContainerInstance(Instance):
    def __init__(self, box: Box, image: Image, proofs: Proofs, settings: BashSettings, ends_jobs: bool) -> None:
        self._ends_jobs = ends_jobs
        self._box, self._image, self._proofs = box, image.id, proofs
        self.shell = box.shell(box.task.user, max_chars=settings.max_chars)
        self.functions = [bash(self.shell, settings.timeout)]
        self.max_seconds = box.task.max_seconds
        self.image = " ".join(image.sources)

    async def verify(self, messages: list[Message], termination: str) -> Verification:
        await self.shell.interrupt()
        verification = await verify(self._box, ends_jobs=self._ends_jobs)
        if verification.reward == 0 and self._box.task.network:  # what it downloads may have gone since the proof
            await self._box.aclose()
            await self._proofs.require(self._box.task, self._image, trust_cache=False)
        return verification


class ContainerEnvironment(Environment):
    def __init__(self, spec: Spec, limits: BashSettings) -> None:
        super().__init__(spec)
        own = self.settings
        if not (own.image or own.build):
            raise EvalspecError(f"{spec.where('environment')}: the environment is empty. Give it image, build or mcp.")
        if own.solution and not own.verify:
            raise EvalspecError(f"{spec.where('environment.solution')}: nothing checks it. Add environment.verify.")
        try:
            shlex.split(own.engine or "docker")[0]
        except (ValueError, IndexError):
            raise EvalspecError(f"{spec.where('environment.engine')}: this is no command. Correct it.") from None
        self._limit = own.concurrency or processors()
        self.verifies = own.verify is not None
        self._bash = limits
        self._tasks = Tasks(spec)

    def identity(self) -> object:
        return ["container", float(self._bash.timeout), self._bash.max_chars]

    def key(self, sample: Sample) -> object:
        return self._tasks.of(sample).key()

    def problems(self, samples: Sequence[Sample]) -> Iterator[str]:
        for sample in samples:
            if sample.source.endswith(".toml") and (needs := sample.row.get("unsupported")):
                yield (
                    f'{sample.place}: the task "{sample.id}" needs {needs}, which evalspec does not provide. '
                    "Leave such tasks out with data.where='not unsupported'"
                )
                continue
            try:
                self._tasks.of(sample)
            except EvalspecError as error:
                yield from error.problems

    def disclosures(self, samples: Sequence[Sample]) -> Iterator[str]:
        engine = self.settings.engine or "docker, or else podman"
        yield f"start up to {self._limit} containers at once with the command: {engine}"
        counts = Counter(line for sample in samples for line in _doings(self._tasks.of(sample)))
        for line, count in counts.items():
            yield line if count in (1, len(samples)) else f"{line} ({count:,} tasks)"

    async def outdated(self, stored: Iterable[tuple[Sample, Answer]]) -> list[str]:
        """Without the engine or the image, nothing speaks against an answer, so grading again needs neither."""
        used: dict[str, set[str]] = defaultdict(set)
        for sample, answer in stored:
            for name in self._tasks.of(sample).sources if answer.image else ():
                used[name].add(answer.image)
        if not used:
            return []
        try:
            images = Images(await find_engine(self.settings.engine, self.spec.where("environment.engine")))
        except EvalspecError:
            return []
        return [
            f"the image {name} has changed"
            for name, ids in used.items()
            if (now := await images.find(name)) and not all(now in each for each in ids)
        ]

    async def open(self, resources: AsyncExitStack, samples: Sequence[Sample]) -> None:
        self._engine = await find_engine(self.settings.engine, self.spec.where("environment.engine"))
        self._images, self._proofs = Images(self._engine), Proofs(self._engine)
        await resources.enter_async_context(self._engine.owning())

    async def start(self, sample: Sample, resources: AsyncExitStack) -> Instance:
        task = self._tasks.of(sample)
        await resources.enter_async_context(room_at("containers", self._limit))
        image = await self._images.of(task)
        needs_no_jobs = await self._proofs.require(task, image.id)
        box = await resources.enter_async_context(aclosing(Box(self._engine, task)))
        await box.start(image.id)
        instance = ContainerInstance(box, image, self._proofs, self._bash, needs_no_jobs)
        await instance.shell.open()
        return instance

    async def smoke_test(self, samples: Sequence[Sample]) -> str:
        rewards = await self._idle_rewards(samples)
        if not self.verifies:
            return "Each task's container starts."
        solved = sum(bool(self._tasks.of(sample).solution) for sample in samples)
        earning = sorted(sample.id for sample, reward in zip(samples, rewards, strict=True) if reward)
        named = ", ".join([*earning[:_MOST_NAMED], *["..."] * (len(earning) > _MOST_NAMED)])
        return (
            f"{solved:,} of {len(samples):,} tasks have a solution, and none of those fails. "
            f"Doing nothing scores {sum(rewards) / len(rewards):.1%}{f', from {named}' if named else ''}."
        )


def _doings(task: Task) -> Iterator[str]:
    def network(has_one: bool) -> str:
        return "with a network" if has_one else "with no network"

    if task.build:
        yield f"build {task.build.path} {network(task.build_network)}, and run it {network(task.network)}"
    else:
        yield f"run the image {task.image} {network(task.network)}, and pull it if it is missing"
    if task.setup:
        yield f"run in the container, to set it up: {task.setup}"
    yield "run the model's commands in the container"
    for name, step in (("solution", task.solution), ("verifier", task.verify)):
        if step:
            yield from (f"copy {files.path} to {target} in the container" for target, files in step.copy.items())
            yield f"run in the container, as the {name}: {step.run}"
    if task.verify and not task.solution:
        yield "trust the verifier of a task that has no solution to prove it"
    if task.collect:
        yield f"run in the container, and keep the output: {task.collect}"
